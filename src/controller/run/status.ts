import { canonicalJson, digest, fitBytes, isRecord } from "../../base/index.ts";
import type { JsonPatchOperation } from "../../client/index.ts";
import {
  checkCondition,
  maxConditionMessageBytes,
  mergeConditions,
  type Condition,
  type ConditionUpdate,
  type KubeObject,
} from "../../resource/index.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Primary } from "./primary.ts";

type Status = Record<string, unknown> & { conditions?: Condition[] };

export function statusOf(object: KubeObject): Status | undefined {
  return (object as { status?: Status | null }).status ?? undefined;
}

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
  /** As JSON, so that a later change to the caller's value has no effect. */
  readonly #fields = new Map<string, string | undefined>();
  readonly #conditions = new Map<string, ConditionUpdate>();
  #isWithdrawing = false;

  get isEmpty(): boolean {
    return this.#fields.size + this.#conditions.size === 0 && !this.#isWithdrawing;
  }

  /** The spec fails its schema, so the object must not go on showing Ready from an earlier one. */
  rejectSpec(message: string): void {
    this.setCondition({ type: "Ready", status: "False", reason: "InvalidSpec", message });
  }

  /** Takes an earlier rejection back, even if the reconciler sets no Ready condition itself. */
  acceptSpec(object: KubeObject): void {
    this.#isWithdrawing = statusOf(object)?.conditions?.some(isInvalidSpec) ?? false;
  }

  readonly setStatus = (fields: unknown): void => {
    if (!isRecord(fields)) throw new TypeError("ctx.setStatus takes an object of status fields");
    if (fields.conditions !== undefined)
      throw new TypeError("Set conditions through ctx.setCondition");
    for (const [name, value] of Object.entries(fields)) {
      if (name !== "conditions")
        this.#fields.set(name, value === undefined ? value : canonicalJson(value));
    }
  };

  readonly setCondition = (condition: ConditionUpdate): void => {
    checkCondition(condition);
    const { type, status, reason } = condition;
    const message = fitBytes(String(condition.message ?? ""), maxConditionMessageBytes);
    this.#conditions.set(type, { type, status, reason, message });
  };

  /**
   * Writes what differs from the stored status. `seen` is the object that the run was given. If
   * somebody else has changed a field since then, the run's value was made from an outdated one,
   * and is not written. Resolves to whether that happened, so that the key can run again.
   */
  async write(
    primary: Primary,
    { record, seen, now }: { record: KeyRecord; seen: KubeObject; now: string },
  ): Promise<{ isOutdated: boolean }> {
    const { generation } = seen.metadata;
    let isOutdated = false;
    const dropOutdated = (object: KubeObject): void => {
      for (const [name, json] of this.#fields) {
        const [old, current] = [seen, object].map((each) => canonicalJson(statusOf(each)?.[name]));
        if (current === old || current === (json ?? "null")) continue;
        this.#fields.delete(name);
        isOutdated = true;
      }
    };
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
      if (object !== seen) dropOutdated(object);
      const operations = this.operations(statusOf(object), { generation, now });
      const isRepeat =
        operations.length > 0 &&
        record.alteredStatusDigest !== undefined &&
        record.alteredStatusDigest === fingerprint(object);
      return isRepeat ? [] : operations;
    };
    const before = primary.object;
    await primary.patch(operationsFor, { subresource: "status" });
    if (primary.object === before) return { isOutdated };
    const isAsAsked = this.operations(statusOf(primary.object), { generation, now }).length === 0;
    record.alteredStatusDigest = isAsAsked ? undefined : fingerprint(primary.object);
    return { isOutdated };
  }

  /** The JSON patch that touches only what differs. */
  operations(
    stored: Status | undefined,
    at: { generation: number | undefined; now: string },
  ): JsonPatchOperation[] {
    const wanted = new Map(this.#fields);
    if (this.#conditions.size > 0 || this.#isWithdrawing) {
      const kept = (stored?.conditions ?? []).filter(
        (condition) =>
          !this.#isWithdrawing || this.#conditions.has("Ready") || !isInvalidSpec(condition),
      );
      const merged = mergeConditions(kept, { updates: this.#conditions.values(), ...at });
      wanted.set("conditions", canonicalJson(merged));
    }
    const operations: JsonPatchOperation[] = [];
    for (const [name, json] of wanted) {
      const isStored = stored !== undefined && Object.hasOwn(stored, name);
      if (json === (isStored ? canonicalJson(stored[name]) : undefined)) continue;
      const path = `/status/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
      operations.push(
        json === undefined ? { op: "remove", path } : { op: "add", path, value: JSON.parse(json) },
      );
    }
    if (stored !== undefined || operations.length === 0) return operations;
    return [{ op: "add", path: "/status", value: {} }, ...operations];
  }
}
