import { fitBytes, timestamp } from "../base/index.ts";

/** An entry of `status.conditions`. */
export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  /** One word in CamelCase, for programs. */
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

export type Status = Record<string, unknown> & { conditions?: Condition[] };

export function statusOf(object: object): Status | undefined {
  return (object as { status?: Status | null }).status ?? undefined;
}

/** What a reconciler says about a condition. The rest is filled in. */
export interface ConditionUpdate {
  readonly type: string;
  readonly status: Condition["status"];
  readonly reason: string;
  readonly message?: string | undefined;
}

export const maxConditionMessageBytes = 32_768;

export function checkCondition({ type, status, reason }: ConditionUpdate): void {
  if (typeof type !== "string" || type === "" || type.length > 316) {
    throw new TypeError('A condition needs a type of up to 316 characters, such as "Ready"');
  }
  if (status !== "True" && status !== "False" && status !== "Unknown") {
    throw new TypeError(`The status of condition ${type} must be "True", "False" or "Unknown"`);
  }
  checkReason(reason, `condition ${type}`);
}

export function isReason(text: unknown): text is string {
  return typeof text === "string" && /^[A-Za-z]([\w,:]{0,1022}\w)?$/.test(text);
}

export function checkReason(reason: string, of: string): string {
  if (isReason(reason)) return reason;
  throw new TypeError(
    `The reason of ${of} must be one word, such as "PlanMissing". Put sentences in its message`,
  );
}

/** For a list of conditions elsewhere than at `status.conditions`: what `ctx.setCondition` would make of it. */
export function withCondition(
  conditions: readonly Readonly<Condition>[] | undefined,
  condition: ConditionUpdate,
  {
    generation,
    now = new Date(),
  }: { readonly generation?: number | undefined; readonly now?: Date | undefined } = {},
): Condition[] {
  checkCondition(condition);
  const message = fitBytes(condition.message ?? "", maxConditionMessageBytes);
  return mergeConditions(conditions ?? [], {
    updates: [{ ...condition, message }],
    generation,
    now: timestamp(now.getTime()),
  });
}

/**
 * The list with the updates applied. Conditions of other types stay as they are, and a transition
 * time moves only when the status does.
 */
export function mergeConditions(
  stored: readonly Readonly<Condition>[],
  change: { updates: Iterable<ConditionUpdate>; generation: number | undefined; now: string },
): Condition[] {
  const merged = [...stored];
  for (const { type, status, reason, message = "" } of change.updates) {
    const index = merged.findIndex((condition) => condition.type === type);
    const old = merged[index];
    merged[index < 0 ? merged.length : index] = {
      type,
      status,
      reason,
      message,
      lastTransitionTime: (old?.status === status && old.lastTransitionTime) || change.now,
      ...(change.generation !== undefined && { observedGeneration: change.generation }),
    };
  }
  return merged;
}

/** Lenient about fields that Keelson always sets, so that other writers can share the list. */
export const conditionsSchema = {
  type: "array",
  description: "The latest observations of the object's state.",
  "x-kubernetes-list-type": "map",
  "x-kubernetes-list-map-keys": ["type"],
  items: {
    type: "object",
    required: ["type", "status"],
    properties: {
      type: { type: "string", maxLength: 316 },
      status: { type: "string", enum: ["True", "False", "Unknown"] },
      reason: { type: "string", maxLength: 1024 },
      message: { type: "string", maxLength: maxConditionMessageBytes },
      lastTransitionTime: { type: "string", format: "date-time" },
      observedGeneration: { type: "integer", format: "int64", minimum: 0 },
    },
  },
};
