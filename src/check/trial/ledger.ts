import { isApiError, type Client, type RawRequest } from "../../client/index.ts";
import { inCluster } from "../../controller/index.ts";
import {
  compareResourceVersions,
  formatKey,
  type KubeObject,
  type UnknownObject,
} from "../../resource/index.ts";
import { clusterIn, prefixOf } from "../clusters/other-clusters.ts";

/** One object's place on the server, and all that has been seen there during a case. */
export interface Tracked {
  /** Its path without the API version. */
  readonly id: string;
  readonly path: string;
  /** Unless it is the operator's own. */
  readonly cluster?: string | undefined;
  /** What was there before the case first wrote it. */
  readonly original: UnknownObject | undefined;
  /** Each state in turn, the present one last. */
  readonly states: (UnknownObject | undefined)[];
  /** Who first created an object here, and in which part of the case. */
  madeBy?: "operator" | "checker" | "cluster" | undefined;
  madeIn?: Part | undefined;
}

export type Part = "start" | "samples" | "deletion" | "clean-up";

/** A request of the operator's that changed something. */
export interface OperatorWrite {
  readonly part: Part;
  readonly place: Tracked;
  readonly type: "created" | "changed" | "deleted";
  readonly paths: readonly string[];
  readonly text: string;
  /** The object before a change or a deletion, and otherwise the new one. */
  readonly object: UnknownObject;
  /** Such as `patch configmaps`. */
  readonly action: string;
  /** How many requests with that action came before it in the step, whatever became of them. */
  readonly attempt: number;
  /** It is a call of an external type's handler. */
  readonly isExternal?: boolean;
}

export const pathForm =
  /^((?:\/clusters\/[^/]+)?(?:\/api|\/apis\/[^/]+))\/([^/]+)((?:\/namespaces\/[^/]+(?=\/(?!status$|finalize$)))?\/[^/]+)(\/[^/]+)?/;

export function idOfPath(path: string): string {
  return path.replace(pathForm, "$1$3$4");
}

export function currentOf(place: Tracked): UnknownObject | undefined {
  return place.states.at(-1);
}

export function kindAndKey(object: KubeObject, place?: Tracked): string {
  return inCluster(`${object.kind} ${formatKey(object.metadata)}`, place?.cluster);
}

/** Every object that the operator, the checker or a workload controller has written during one case. */
export class Ledger {
  readonly places = new Map<string, Tracked>();
  readonly changes: OperatorWrite[] = [];
  part: Part = "start";
  readonly #client: Pick<Client, "request">;
  readonly #emptyPlaces: Set<string>;
  readonly #onState: (place: Tracked) => void;
  readonly #goneUids = new Set<string>();

  constructor(
    client: Pick<Client, "request">,
    options: { emptyPlaces: Set<string>; onState: (place: Tracked) => void },
  ) {
    this.#client = client;
    this.#emptyPlaces = options.emptyPlaces;
    this.#onState = options.onState;
  }

  get alive(): { place: Tracked; object: UnknownObject }[] {
    return [...this.places.values()].flatMap((place) => {
      const object = currentOf(place);
      return object ? [{ place, object }] : [];
    });
  }

  /** Those in the operator's own cluster, which is the only one with workload controllers. */
  get local(): Ledger["alive"] {
    return this.alive.filter(({ place }) => place.cluster === undefined);
  }

  get objects(): UnknownObject[] {
    return this.alive.map(({ object }) => object);
  }

  /** Begins to follow the object at a path, and notes what is there now. */
  async open(path: string): Promise<Tracked> {
    const id = idOfPath(path);
    const isKnown = this.places.has(id) || this.#emptyPlaces.has(id);
    const original = isKnown ? undefined : await this.#get(path);
    if (!isKnown && original === undefined) this.#emptyPlaces.add(id);
    return this.placeAt(path, original);
  }

  placeAt(path: string, original?: UnknownObject): Tracked {
    const id = idOfPath(path);
    const place = this.places.get(id) ?? {
      id,
      path,
      cluster: clusterIn(path),
      original,
      states: [original],
    };
    this.places.set(id, place);
    return place;
  }

  /** Responses and watch events overtake each other, so a state that is not the newest is dropped. */
  note(place: Tracked, object: UnknownObject): void {
    const { uid, resourceVersion } = object.metadata;
    const last = place.states.findLast((state) => state !== undefined);
    const order = last && compareResourceVersions(resourceVersion, last.metadata.resourceVersion);
    if (this.#goneUids.has(uid) || (order ?? 1) <= 0) return;
    place.states.push(object);
    this.#onState(place);
  }

  noteGone(place: Tracked, uid: string | undefined): void {
    if (uid === undefined) return;
    this.#goneUids.add(uid);
    if (currentOf(place)?.metadata.uid !== uid) return;
    place.states.push(undefined);
    this.#onState(place);
  }

  noteMaker(place: Tracked, maker: Tracked["madeBy"]): void {
    if (place.original !== undefined || (place.madeBy ?? "cluster") !== "cluster") return;
    place.madeBy = maker;
    place.madeIn ??= this.part;
  }

  /** Takes the state from the response to a write if that has it, and otherwise reads it. */
  async afterWrite(place: Tracked, response: unknown): Promise<UnknownObject | undefined> {
    const { apiVersion, metadata } = (response ?? {}) as Partial<UnknownObject>;
    const isWhole =
      metadata?.uid !== undefined &&
      place.path.startsWith(
        prefixOf(place.cluster) + (apiVersion === "v1" ? "/api/v1/" : `/apis/${apiVersion}/`),
      );
    // The write that takes the last finalizer off also deletes the object.
    if (!isWhole || metadata.deletionTimestamp !== undefined) return this.read(place);
    this.note(place, response as UnknownObject);
    return response as UnknownObject;
  }

  async read(place: Tracked): Promise<UnknownObject | undefined> {
    const uid = currentOf(place)?.metadata.uid;
    const object = await this.#get(place.path);
    if (object?.metadata.uid !== uid) this.noteGone(place, uid);
    if (object !== undefined) this.note(place, object);
    return object;
  }

  async refresh(): Promise<void> {
    await Promise.all(this.alive.map(({ place }) => this.read(place)));
  }

  /** A write by the checker. An object that has gone meanwhile is no error. */
  async write(
    place: Tracked,
    { subresource = "", ...request }: Omit<RawRequest, "path"> & { subresource?: string },
  ): Promise<void> {
    const response = await this.#client
      .request<{ kind?: string; details?: { uid?: string } }>({
        ...request,
        path: place.path + subresource,
      })
      .catch((error: unknown) => {
        if (!isApiError(error, "NotFound")) throw error;
      });
    if (request.method !== "DELETE") await this.afterWrite(place, response);
    else if (response?.kind === "Status" && response.details?.uid)
      this.noteGone(place, response.details.uid);
    else await this.read(place);
  }

  async #get(path: string): Promise<UnknownObject | undefined> {
    return this.#client.request<UnknownObject>({ method: "GET", path }).catch((error: unknown) => {
      if (isApiError(error) && (error.code === 404 || error.code === 405)) return undefined;
      throw error;
    });
  }
}
