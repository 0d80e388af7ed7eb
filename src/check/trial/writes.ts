import { fitBytes, isRecord } from "../../base/index.ts";
import { changedPaths, type UnknownObject } from "../../resource/index.ts";
import { isOfKind, workloadKinds, type ProxiedRequest } from "../../testing/index.ts";
import { prefixOf } from "../clusters/other-clusters.ts";
import type { CallOutcome, TappedCall } from "../operators/external-tap.ts";
import type { Failure } from "../operators/operator-under-test.ts";
import { areIgnored, ignoredFor } from "../options.ts";
import { ExternalChildren } from "./externals.ts";
import {
  currentOf,
  kindAndKey,
  pathForm,
  type Ledger,
  type OperatorWrite,
  type Tracked,
} from "./ledger.ts";
import type { CheckSetup } from "./setup.ts";

/** Keelson's own bookkeeping, and requests that store nothing. */
const untracked = /^(events|\w+reviews|\w+webhookconfigurations|serviceaccounts\/token)$/;
/** The workload controllers write these at any time, also while the operator's request is under way. */
const ofControllers = /^status\b|^metadata\.annotations\.deployment\.kubernetes\.io/;

type Response = { readonly code: number; readonly body: string };

/** One write of the operator's, between its request and its response. */
export interface OpenWrite<R = Response> extends Pick<OperatorWrite, "action" | "attempt"> {
  /** Gives the change, if there was one. */
  end(response: R): Promise<OperatorWrite | undefined>;
}

/** Turns the operator's requests into entries of the ledger. */
export class WriteRecorder {
  /** By path, the writes of this step that the server has rejected and has not taken since. */
  readonly rejections = new Map<string, Failure>();
  /** The reasons of this step's Warning Events. */
  readonly warnings = new Set<string>();
  /** The paths of the Leases by which a foreign operator elects its leader. */
  readonly leases = new Set<string>();
  readonly externals: ExternalChildren;
  readonly #ledger: Ledger;
  readonly #setup: CheckSetup;
  readonly #attempts = new Map<string, number>();

  constructor(ledger: Ledger, setup: CheckSetup) {
    this.#ledger = ledger;
    this.#setup = setup;
    this.externals = new ExternalChildren(ledger);
  }

  beginStep(): void {
    this.#attempts.clear();
    this.rejections.clear();
    this.warnings.clear();
  }

  async begin(request: ProxiedRequest, cluster?: string): Promise<OpenWrite> {
    const { url, verb, resource, name } = request;
    const { crds, isForeign } = this.#setup.description;
    const action = [cluster, verb, resource].filter(Boolean).join(" ");
    const attempt = this.#countAttempt(action);
    const [path] = pathForm.exec(prefixOf(cluster) + url.pathname) ?? [];
    const isOwn = crds.some(({ metadata }) => metadata.name === name);
    const isElection = isForeign && resource === "leases";
    if (!path || untracked.test(resource) || url.searchParams.has("dryRun") || isOwn || isElection)
      return { action, attempt, end: async (response) => this.#noteAside(request, response) };

    const named = name === undefined ? undefined : await this.#ledger.open(path);
    const before = named && currentOf(named);
    const end: OpenWrite["end"] = async (response) => {
      if (response.code >= 300) return this.#noteRejection(request, response);
      this.rejections.delete(url.pathname);
      const change = await this.#changeOf(request, { path, named, before, response });
      return change && this.#record({ ...change, action, attempt });
    };
    return { action, attempt, end };
  }

  async beginCall(call: TappedCall): Promise<OpenWrite<CallOutcome>> {
    const action = `${call.operation} ${call.type}`;
    const attempt = this.#countAttempt(action);
    const end = async (outcome: CallOutcome): Promise<OperatorWrite | undefined> => {
      const change = this.externals.note(call, outcome);
      return change && this.#record({ ...change, action, attempt });
    };
    return { action, attempt, end };
  }

  #countAttempt(action: string): number {
    const attempt = this.#attempts.get(action) ?? 0;
    this.#attempts.set(action, attempt + 1);
    return attempt;
  }

  #record(change: Omit<OperatorWrite, "part">): OperatorWrite | undefined {
    if (areIgnored(change.paths, ignoredFor(this.#setup.ignored, "settles"))) return undefined;
    const write = { ...change, part: this.#ledger.part };
    this.#ledger.changes.push(write);
    return write;
  }

  async #changeOf(
    request: ProxiedRequest,
    known: {
      path: string;
      named: Tracked | undefined;
      before: UnknownObject | undefined;
      response: Response;
    },
  ): Promise<Omit<OperatorWrite, "part" | "action" | "attempt"> | undefined> {
    const ledger = this.#ledger;
    const { path, named, before } = known;
    const isDelete = request.verb === "delete" || request.resource.endsWith("/eviction");
    const body = parsed(request, known.response);
    if (isDelete && named === undefined) return this.#deletedCollection(request);

    const { name } = (body as Partial<UnknownObject>).metadata ?? {};
    const place = named ?? ledger.placeAt(`${path}/${encodeURIComponent(name ?? "")}`);
    const after = await ledger.afterWrite(place, isDelete ? undefined : body);
    const object = before ?? after;
    if (
      object === undefined ||
      before?.metadata.resourceVersion === after?.metadata.resourceVersion
    )
      return undefined;
    // The operator's watch may have shown it a new Pod before the checker's own has.
    const isNew = before === undefined && known.response.code === 201;
    const type = isDelete ? "deleted" : isNew ? "created" : "changed";
    if (type === "created") ledger.noteMaker(place, "operator");

    const isShared = workloadKinds.some((kind) => isOfKind(object, kind));
    const paths = (type === "changed" && before && after ? changedPaths(before, after) : []).filter(
      (each) => !isShared || request.resource.endsWith("/status") || !ofControllers.test(each),
    );
    const isNoChange = isDelete ? before?.metadata.deletionTimestamp : isShared && !paths.length;
    if (type !== "created" && isNoChange && after) return undefined;
    const what =
      type === "changed" ? `changed ${paths.slice(0, 3).join(", ") || "the metadata"} of` : type;
    return { place, type, paths, object, text: `${what} ${kindAndKey(object, place)}` };
  }

  async #deletedCollection({
    resource,
  }: ProxiedRequest): Promise<Omit<OperatorWrite, "part" | "action" | "attempt"> | undefined> {
    const candidates = this.#ledger.alive.filter(
      ({ place, object }) =>
        place.id.includes(`/${resource}/`) && !object.metadata.deletionTimestamp,
    );
    const now = await Promise.all(candidates.map(({ place }) => this.#ledger.read(place)));
    const first = candidates.find(
      (_, index) => now[index]?.metadata.deletionTimestamp ?? !now[index],
    );
    return first && { ...first, type: "deleted", paths: [], text: `deleted several ${resource}` };
  }

  #noteAside(request: ProxiedRequest, response: Response): undefined {
    const { resource, url, verb } = request;
    if (response.code >= 300 || (resource !== "events" && resource !== "leases")) return;
    const { type, reason, metadata } = parsed(request, response) as UnknownObject;
    if (type === "Warning") this.warnings.add(String(reason));
    if (resource === "leases" && verb === "create")
      this.leases.add(`${url.pathname}/${metadata.name}`);
  }

  #noteRejection(request: ProxiedRequest, response: Response): undefined {
    if (response.code !== 400 && response.code !== 422) return;
    const { verb, resource, url } = request;
    const { message, details } = parsed(request, response) as {
      message?: string;
      details?: { causes?: { field?: string }[] };
    };
    const fields = details?.causes?.flatMap(({ field }) => field ?? []) ?? [];
    // The server's text can quote the values that were sent.
    const why = resource === "secrets" ? `see ${fields.join(", ")}` : fitBytes(`${message}`, 500);
    this.rejections.set(url.pathname, {
      type: "invalid",
      text: `The server rejects its request to ${verb} ${resource}: ${why}`,
      cause: `${resource} ${fields.join()}`,
      fields,
    });
  }
}

/** To pass over a write would make the check blind, so a response that cannot be read ends it. */
function parsed({ verb, url }: ProxiedRequest, { body }: Response): object {
  const problem = `The response to the operator's request to ${verb} ${url.pathname} is not a JSON object, so the checker cannot tell what it has changed. Let the client accept application/json`;
  let value: unknown;
  try {
    value = JSON.parse(body);
  } catch {
    // The parser's own error would quote the body.
  }
  if (isRecord(value)) return value;
  throw new Error(problem);
}
