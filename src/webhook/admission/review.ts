import jsonPatch from "fast-json-patch";
import {
  deepFreeze,
  fitBytes,
  isInstance,
  isRecord,
  isSameData,
  onDemand,
  toJson,
  type Logger,
} from "../../base/index.ts";
import type { ApiClient, ApiRequest } from "../../client/index.ts";
import { clusterOf } from "../../cluster/index.ts";
import { problemsOf, type FieldProblem, type Schema } from "../../crd/index.ts";
import { Reads } from "../../reads/index.ts";
import { formatKey, groupOf, type Kind, type KubeObject } from "../../resource/index.ts";
import type { AdmissionRequest, AdmissionResponse, Call } from "../declarations.ts";
import type { Admission, Handler } from "./handler.ts";
import { isHousekeeping } from "./housekeeping.ts";
import { lacksRequired } from "./required.ts";

type WithSpec = KubeObject & { spec?: unknown };

const maxProblems = 100;

export async function review(
  request: AdmissionRequest,
  { admission, call }: { admission: Admission; call: Call },
): Promise<AdmissionResponse> {
  const { operation, oldObject: stored } = request;
  const given = request.object ?? stored;
  if (!isRecord(given)) throw new TypeError("The review has no object");
  const now = admission.withDefaults(given);
  const before = stored && admission.withDefaults(stored);
  if (
    operation === "UPDATE" &&
    before &&
    isHousekeeping(now, { stored: before, type: admission.type })
  )
    return { allowed: true };

  const decision = new Decision(request, { kind: admission.kind, call });
  if (admission.type === "validate") {
    const [object, previous] = await parsed(given, {
      request,
      schema: admission.schema,
      decision,
      isChanged: !before || !isSameData(now.spec, before.spec),
    });
    if (decision.problems.length === 0)
      await admission.handler?.(deepFreeze(object), decision.context(previous));
    return decision.response();
  }

  // The copy is of the JSON as received, so that whatever the mutator does not touch stays out of the patch.
  const copy = JSON.parse(toJson(given)) as KubeObject;
  let result: unknown;
  try {
    result = await admission.handler?.(copy, decision.context(stored ?? undefined));
  } catch (error) {
    const isExplained =
      isInstance(error, TypeError) &&
      !request.subResource &&
      (await lacksRequired(given, { kind: admission.kind, call }).catch(() => false));
    if (!isExplained) throw error;
    return {
      allowed: true,
      warnings: ["A mutator has left the object alone, as it lacks a required field"],
    };
  }
  if (result !== copy && isRecord(result) && result.kind === given.kind && "metadata" in result)
    throw new TypeError(
      "mutate returned a new object, which would be ignored. Edit its argument instead",
    );
  const operations = decision.problems.length > 0 ? [] : jsonPatch.compare(given, copy);
  return decision.response(
    operations.length > 0
      ? Buffer.from(call.json.stringify(operations)).toString("base64")
      : undefined,
  );
}

/** The object and the stored one, each with the schema's output where it has one. A changed spec must have. */
async function parsed(
  object: WithSpec,
  {
    request,
    schema,
    decision,
    isChanged,
  }: {
    request: AdmissionRequest;
    schema: Schema | undefined;
    decision: Decision;
    isChanged: boolean;
  },
): Promise<[KubeObject, KubeObject | undefined]> {
  const stored: WithSpec | undefined = request.oldObject ?? undefined;
  if (schema === undefined) return [object, stored];

  const parse = async (each: WithSpec, mustPass: boolean): Promise<WithSpec> => {
    const result = await schema["~standard"].validate(each.spec ?? {});
    if (result.issues === undefined) return { ...each, spec: result.value };
    if (mustPass)
      decision.problems.push(...problemsOf(result.issues.slice(0, maxProblems), "spec"));
    return each;
  };
  return [await parse(object, isChanged), stored && (await parse(stored, false))];
}

/** Reviews ask the server a question, and store nothing. */
function refuseInDryRun({ action: { target }, query, body }: ApiRequest): void {
  const isQuestion =
    typeof target !== "string" &&
    /^(authentication|authorization)\.k8s\.io\//.test(target.apiVersion);
  if (isQuestion || query?.dryRun === "All" || (isRecord(body) && isSameData(body.dryRun, ["All"])))
    return;
  throw new Error(
    "This request is a dry run, in which ctx.client does not write. Check ctx.dryRun first",
  );
}

/** What a handler decides on one request, and the context through which it says so. */
class Decision {
  readonly problems: FieldProblem[] = [];
  readonly #warnings: string[] = [];
  readonly #request: AdmissionRequest;
  readonly #kind: Kind;
  readonly #call: Call;
  #client: ApiClient | undefined;

  constructor(request: AdmissionRequest, { kind, call }: { kind: Kind; call: Call }) {
    this.#request = request;
    this.#kind = kind;
    this.#call = call;
  }

  get client(): ApiClient {
    return (this.#client ??= this.#call.ownClient().with({
      guard: this.#request.dryRun ? refuseInDryRun : undefined,
    }));
  }

  get log(): Logger {
    const { namespace, name = "" } = this.#request;
    return this.#call.logger.child({ key: formatKey({ namespace, name }) });
  }

  get signal(): AbortSignal {
    return this.#call.aborting.signal;
  }

  context(previous: KubeObject | undefined): Parameters<Handler>[1] {
    const { operation, userInfo, dryRun = false } = this.#request;
    const context: Omit<Parameters<Handler>[1], "client" | "log" | "signal"> = {
      operation,
      dryRun,
      namespace: this.#namespace,
      previous: deepFreeze(previous),
      user: { username: "", groups: [], ...userInfo },
      deny: (message, { field } = {}) => {
        if (this.problems.length < maxProblems)
          this.problems.push({ field, message: fitBytes(String(message), 4_096) });
      },
      // The server drops a warning that has a line break.
      warn: (message) => {
        if (this.#warnings.length < maxProblems)
          this.#warnings.push(fitBytes(String(message).replace(/\p{Cc}+/gu, " "), 4_096));
      },
      get: async (kind, key) => (await this.#reads(kind)).get(kind, key) as never,
      list: async (kind, options) => (await this.#reads(kind)).list(kind, options) as never,
      settings: (settings) => {
        this.#call.checkCaller();
        return settings.current;
      },
    };
    return withCostlyMembers(context, this);
  }

  response(patch?: string): AdmissionResponse {
    const { problems } = this;
    const warnings = this.#warnings.length > 0 ? this.#warnings : undefined;
    if (problems.length === 0) return { allowed: true, warnings, patch };

    const message = problems
      .map((each) => (each.field ? `${each.field}: ${each.message}` : each.message))
      .join("; ");
    if (problems.every(({ field }) => !field))
      return { allowed: false, warnings, status: { code: 403, reason: "Forbidden", message } };
    const causes = problems.map((each) => ({ reason: "FieldValueInvalid", ...each }));
    const details = {
      group: groupOf(this.#kind),
      kind: this.#kind.kind,
      name: this.#request.name,
      causes,
    };
    return { allowed: false, warnings, status: { code: 422, reason: "Invalid", message, details } };
  }

  /** The request for a Namespace has that as its namespace. */
  get #namespace(): string | undefined {
    return (this.#kind.scope === "Namespaced" && this.#request.namespace) || undefined;
  }

  async #reads(kind: Kind): Promise<Reads> {
    const { sources, synced, aborting } = this.#call;
    this.#call.checkCaller();
    if (!sources?.ofKind(kind).length)
      throw new TypeError(
        `${kind.kind} is not cached. Add it to the webhook's reads, or read it live through ctx.client`,
      );
    await synced();
    const { client } = this;
    const home = { kind: this.#kind.kind, namespace: this.#namespace };
    return new Reads({ cluster: clusterOf(client), client, sources }, { home, aborting });
  }
}

const withCostlyMembers = onDemand<Decision, "client" | "log" | "signal">([
  "client",
  "log",
  "signal",
]);
