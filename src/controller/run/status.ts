import {
  canonicalJson,
  deepFreeze,
  diffTrees,
  digest,
  fitBytes,
  formatTreePath,
  isRecord,
  toJsonPointer,
} from "../../base/index.ts";
import type { JsonPatchOperation } from "../../client/index.ts";
import {
  checkCondition,
  maxConditionMessageBytes,
  mergeConditions,
  statusOf,
  type Condition,
  type ConditionUpdate,
  type KubeObject,
  type Status,
} from "../../resource/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Primary } from "./primary.ts";
import type { Verdict } from "./verdict.ts";

/** As JSON, so that a later change to the caller's value has no effect. */
type Fields = Map<string, string | undefined>;

export function isReady(object: KubeObject): boolean {
  const conditions = statusOf(object)?.conditions;
  return (
    Array.isArray(conditions) &&
    conditions.some(({ type, status }) => type === "Ready" && status === "True")
  );
}

function isInvalidSpec({ type, reason }: Condition): boolean {
  return type === "Ready" && reason === "InvalidSpec";
}

/** What one run says about the status, to be written once at its end. */
export class StatusUpdate {
  /** The calls of `setStatus`, in order. */
  readonly #calls: (Fields | ((status: Status) => unknown))[] = [];
  /** What they come to for the stored status. */
  #fields: Fields = new Map();
  readonly #conditions = new Map<string, ConditionUpdate>();
  #isWithdrawing = false;
  #isJudged = false;
  /** How many of the calls `#fields` has taken in. */
  #resolvedCalls = 0;

  get isEmpty(): boolean {
    return this.#calls.length + this.#conditions.size === 0 && !this.#isWithdrawing;
  }

  /** The spec fails its schema, so the object must not go on showing Ready from an earlier one. */
  rejectSpec(message: string): void {
    this.setCondition({ type: "Ready", status: "False", reason: "InvalidSpec", message });
  }

  /** Takes an earlier rejection back, even if the reconciler sets no Ready condition itself. */
  acceptSpec(object: KubeObject): void {
    this.#isWithdrawing = statusOf(object)?.conditions?.some(isInvalidSpec) ?? false;
  }

  /**
   * Sets Ready and Stalled, unless the run has done so itself. A run that has failed or is holding up
   * a deletion is not ready, whatever it had said before.
   */
  judge(
    verdict: Verdict,
    { observedGeneration }: { observedGeneration: number | undefined },
  ): void {
    const { isReady: isWell, isStalled, reason, message } = verdict;
    const own = this.#conditions.get("Ready");
    if (own === undefined || (own.status === "True" && !isWell))
      this.setCondition({ type: "Ready", status: isWell ? "True" : "False", reason, message });
    if (isStalled && !this.#conditions.has("Stalled"))
      this.setCondition({ type: "Stalled", status: "True", reason, message });
    this.#isJudged = true;
    // As a function, since it is true whatever others have written meanwhile.
    if (observedGeneration !== undefined) this.#calls.push(() => ({ observedGeneration }));
  }

  readonly setStatus = (given: unknown): void => {
    this.#calls.push(
      typeof given === "function" ? (given as (status: Status) => unknown) : fieldsOf(given),
    );
  };

  readonly setCondition = (condition: ConditionUpdate): void => {
    checkCondition(condition);
    const { type, status, reason } = condition;
    const message = fitBytes(String(condition.message ?? ""), maxConditionMessageBytes);
    this.#conditions.set(type, { type, status, reason, message });
  };

  /**
   * Writes what differs from the stored status. `seen` is the object that the run was given. If
   * somebody else has changed a field since then, the run's value was made from an outdated one.
   * Then nothing is written, as the rest may not be true without it, and the key must run again.
   */
  async write(
    primary: Primary,
    { record, seen, now }: { record: KeyRecord; seen: KubeObject; now: string },
  ): Promise<{ isOutdated: boolean; isGone?: boolean; dropped: readonly string[] }> {
    const { generation } = seen.metadata;
    let isOutdated = false;
    // The server may prune or default a value, which would then differ on every run.
    const fingerprint = (object: KubeObject): string => {
      const { conditions, ...stored } = statusOf(object) ?? {};
      const fields = [...this.#fields].map(([name, json]) => [name, json, stored[name]]);
      const ours = [...this.#conditions.values()].map((update) => [
        update,
        conditions?.find(({ type }) => type === update.type),
      ]);
      return digest([fields, ours, generation]);
    };
    const operationsFor = (object: KubeObject): JsonPatchOperation[] => {
      ({ fields: this.#fields, isOutdated } = this.#resolve(object, { seen, primary }));
      if (isOutdated) return [];
      const operations = this.operations(statusOf(object), { generation, now });
      const isRepeat =
        operations.length > 0 &&
        record.alteredStatusDigest !== undefined &&
        record.alteredStatusDigest === fingerprint(object);
      return isRepeat ? [] : operations;
    };
    const before = primary.object;
    if (!(await primary.patch(operationsFor, { subresource: "status" })))
      return { isOutdated, isGone: true, dropped: [] };
    if (primary.object === before || isOutdated) return { isOutdated, dropped: [] };
    const isAsAsked = this.operations(statusOf(primary.object), { generation, now }).length === 0;
    record.alteredStatusDigest = isAsAsked ? undefined : fingerprint(primary.object);
    return { isOutdated, dropped: isAsAsked ? [] : this.droppedFrom(primary.object) };
  }

  /** After a write in the middle of a run. What was stored is then no longer pending, and counts as seen. */
  markSaved(primary: Primary): void {
    this.#calls.splice(0, this.#resolvedCalls);
    this.#resolvedCalls = 0;
    primary.writtenByRun ??= new Map();
    for (const name of this.#fields.keys())
      primary.writtenByRun.set(name, statusOf(primary.object)?.[name]);
    this.#fields = new Map();
  }

  /** The first paths of the last write that the stored object lacks. */
  droppedFrom(object: KubeObject): string[] {
    const sent = [...this.#fields].map(
      ([name, json]) => [name, JSON.parse(json ?? "null") as unknown] as const,
    );
    const wanted = {
      ...Object.fromEntries(sent),
      conditions: this.#conditions.size > 0 ? [] : null,
    };
    return droppedPaths(wanted, statusOf(object) ?? {}).slice(0, 5);
  }

  /** A function is asked anew for each stored status, so only a plain value can be outdated. */
  #resolve(
    object: KubeObject,
    { seen, primary }: { seen: KubeObject; primary: Primary },
  ): { fields: Fields; isOutdated: boolean } {
    const fields: Fields = new Map();
    const stored = statusOf(object);
    const { writtenByRun } = primary;
    const hasChanged = (name: string, json: string | undefined): boolean => {
      const current = canonicalJson(stored?.[name]);
      const known = writtenByRun?.has(name) ? writtenByRun.get(name) : statusOf(seen)?.[name];
      return current !== canonicalJson(known) && current !== (json ?? "null");
    };
    let isOutdated = false;
    this.#resolvedCalls = this.#calls.length;
    for (const call of this.#calls) {
      const isFunction = typeof call === "function";
      for (const [name, json] of isFunction ? fieldsOf(call(withFields(stored, fields))) : call) {
        isOutdated ||= !isFunction && object !== seen && hasChanged(name, json);
        fields.set(name, json);
      }
    }
    return { fields, isOutdated };
  }

  /** The JSON patch that touches only what differs. */
  operations(
    stored: Status | undefined,
    at: { generation: number | undefined; now: string },
  ): JsonPatchOperation[] {
    const wanted = new Map(this.#fields);
    if (this.#conditions.size > 0 || this.#isWithdrawing) {
      const isObsolete = (condition: Condition): boolean =>
        !this.#conditions.has(condition.type) &&
        ((this.#isWithdrawing && isInvalidSpec(condition)) ||
          (this.#isJudged && condition.type === "Stalled"));
      const kept = (stored?.conditions ?? []).filter((condition) => !isObsolete(condition));
      const merged = mergeConditions(kept, { updates: this.#conditions.values(), ...at });
      wanted.set("conditions", canonicalJson(merged));
    }
    const operations: JsonPatchOperation[] = [];
    for (const [name, json] of wanted) {
      const isStored = stored !== undefined && Object.hasOwn(stored, name);
      if (json === (isStored ? canonicalJson(stored[name]) : undefined)) continue;
      const path = toJsonPointer(["status", name]);
      operations.push(
        json === undefined ? { op: "remove", path } : { op: "add", path, value: JSON.parse(json) },
      );
    }
    if (stored !== undefined || operations.length === 0) return operations;
    return [{ op: "add", path: "/status", value: {} }, ...operations];
  }
}

/** The server drops a null by right, and any other value only if its schema lacks the field. */
function droppedPaths(sent: object, stored: Status): string[] {
  const paths = [...diffTrees([sent, stored])]
    .filter(({ values: [wanted, kept] }) => wanted !== null && kept === undefined)
    .map(({ path }) => formatTreePath(["status", ...path]).replace(/\[\d+\]/g, "[]"));
  return [...new Set(paths)];
}

function fieldsOf(given: unknown): Fields {
  if (!isRecord(given) || given instanceof Promise) {
    throw new TypeError(
      "ctx.setStatus takes an object of status fields, or a function that returns one at once",
    );
  }
  if (given.conditions !== undefined)
    throw new TypeError("Set conditions through ctx.setCondition");
  const fields: Fields = new Map();
  for (const [name, value] of Object.entries(given)) {
    if (name !== "conditions") fields.set(name, value === undefined ? value : canonicalJson(value));
  }
  return fields;
}

/** Without the conditions, so that a function may return `{ ...status }`. */
function withFields(stored: Status | undefined, fields: Fields): Status {
  const { conditions: _conditions, ...status } = stored ?? {};
  for (const [name, json] of fields) status[name] = json === undefined ? json : JSON.parse(json);
  return deepFreeze(status);
}
