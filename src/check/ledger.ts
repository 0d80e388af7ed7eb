import { isApiError, type Client, type RawRequest } from "../client/index.ts";
import {
  changedPaths,
  compareResourceVersions,
  formatKey,
  type KubeObject,
  type UnknownObject,
} from "../resource/index.ts";
import { areIgnored, type ProxiedRequest } from "../testing/index.ts";

/** One object's place on the server, and all that has been seen there during a case. */
export interface Tracked {
  /** Its path without the API version. */
  readonly id: string;
  path: string;
  /** What was there before the case first wrote it. */
  readonly original: UnknownObject | undefined;
  /** Each state in turn, the present one last. */
  readonly states: (UnknownObject | undefined)[];
  /** Who first created an object here, and in which part of the case. */
  madeBy?: "operator" | "checker" | undefined;
  madeIn?: string | undefined;
  /** The parts of the case in which the operator changed it. */
  readonly writtenIn: Set<string>;
}

/** A request of the operator's that changed something. */
export interface OperatorWrite {
  readonly part: string;
  readonly place: Tracked;
  readonly paths: readonly string[];
  readonly text: string;
}

const pathForm =
  /^(\/api|\/apis\/[^/]+)\/([^/]+)((?:\/namespaces\/[^/]+(?=\/(?!status$|finalize$)))?\/[^/]+)(\/[^/]+)?/;
/** Keelson's own bookkeeping, and requests that store nothing. */
const untracked = /^(events|\w+reviews|\w+webhookconfigurations|serviceaccounts\/token)$/;

export function idOfPath(path: string): string {
  return path.replace(pathForm, "$1$3$4");
}

export function currentOf(place: Tracked): UnknownObject | undefined {
  return place.states.at(-1);
}

export function kindAndKey(object: KubeObject): string {
  return `${object.kind} ${formatKey(object.metadata)}`;
}

/** Every object that the operator or the checker has written during one case. */
export class Ledger {
  readonly places = new Map<string, Tracked>();
  readonly changes: OperatorWrite[] = [];
  /** Such as `start`, `samples` or `deletion`. */
  part = "start";
  readonly #client: Client;
  readonly #ownCrds: readonly string[];

  readonly #ignore: readonly string[];

  constructor(
    client: Client,
    { ownCrds, ignore }: { ownCrds: readonly string[]; ignore: readonly string[] },
  ) {
    this.#ignore = ignore;
    this.#client = client;
    this.#ownCrds = ownCrds;
  }

  get alive(): { place: Tracked; object: UnknownObject }[] {
    return [...this.places.values()].flatMap((place) => {
      const object = currentOf(place);
      return object ? [{ place, object }] : [];
    });
  }

  /** For the fault proxy: call before a write, and what it gives with the response. That gives the change, if there was one. */
  async beforeWrite({
    url,
    verb,
    resource,
    name,
  }: ProxiedRequest): Promise<
    (response: { code: number; body: string }) => Promise<OperatorWrite | undefined>
  > {
    const [path] = pathForm.exec(url.pathname) ?? [];
    if (
      !path ||
      untracked.test(resource) ||
      url.searchParams.has("dryRun") ||
      this.#ownCrds.includes(name ?? "")
    )
      return async () => undefined;
    const named = name === undefined ? undefined : await this.open(path);
    const before = named && currentOf(named);

    return async ({ code, body }) => {
      if (code >= 300) return undefined;
      const created =
        named === undefined && verb === "create" ? (JSON.parse(body) as UnknownObject) : undefined;
      const place =
        named ??
        (created &&
          (await this.open(`${path}/${encodeURIComponent(created.metadata.name)}`, {
            isNew: true,
          })));
      if (place === undefined) return this.refresh().then(() => undefined);

      const after = await this.read(place, "operator");
      const object = after ?? before ?? created;
      if (
        object === undefined ||
        (!created && before?.metadata.resourceVersion === after?.metadata.resourceVersion)
      )
        return undefined;
      const paths = before && after ? changedPaths(before, after) : [];
      if (areIgnored(paths, this.#ignore)) return undefined;
      const what =
        verb === "delete"
          ? "deleted"
          : before === undefined
            ? "created"
            : `changed ${paths.slice(0, 3).join(", ") || "the metadata"} of`;
      const change = { part: this.part, place, paths, text: `${what} ${kindAndKey(object)}` };
      place.writtenIn.add(this.part);
      this.changes.push(change);
      return change;
    };
  }

  /** Begins to follow the object at a path, and notes what is there now. */
  async open(path: string, { isNew = false } = {}): Promise<Tracked> {
    const id = idOfPath(path);
    const original = isNew || this.places.has(id) ? undefined : await this.#get(path);
    const place = this.places.get(id) ?? {
      id,
      path,
      original,
      states: [original],
      writtenIn: new Set(),
    };
    return this.places.set(id, place).get(id)!;
  }

  async read(place: Tracked, writer?: Tracked["madeBy"]): Promise<UnknownObject | undefined> {
    const object = await this.#get(place.path);
    const last = currentOf(place);
    const isOlder =
      object &&
      last &&
      (compareResourceVersions(object.metadata.resourceVersion, last.metadata.resourceVersion) ??
        1) <= 0;
    if (!isOlder && object !== last) place.states.push(object);
    if (writer && place.original === undefined && place.madeBy === undefined)
      Object.assign(place, { madeBy: writer, madeIn: this.part });
    return object;
  }

  async refresh(): Promise<void> {
    await Promise.all([...this.places.values()].map((place) => this.read(place)));
  }

  /** A write by the checker. An object that has gone meanwhile is no error. */
  async write(
    place: Tracked,
    { subresource = "", ...request }: Omit<RawRequest, "path"> & { subresource?: string },
  ): Promise<void> {
    await this.#client
      .request({ ...request, path: place.path + subresource })
      .catch((error: unknown) => {
        if (!isApiError(error, "NotFound") || request.contentType?.includes("apply")) throw error;
      });
    await this.read(place, "checker");
  }

  async #get(path: string): Promise<UnknownObject | undefined> {
    return this.#client.request<UnknownObject>({ method: "GET", path }).catch((error: unknown) => {
      if (isApiError(error) && (error.code === 404 || error.code === 405)) return undefined;
      throw error;
    });
  }
}
