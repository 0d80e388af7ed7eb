// An operator may refuse a spec without an error: by a condition, a phase or a Warning Event.
import { isRecord } from "../../base/index.ts";
import type { UnknownObject } from "../../resource/index.ts";

export interface Signal {
  /** A condition's type, `phase` or `Warning`. */
  readonly type: string;
  readonly status: string;
  /** The reason, or the phase. */
  readonly word: string;
}

const refusing =
  /invalid|refus|reject|denied|immutable|unsupported|not.?(allowed|supported|found)|missing|forbid|cannot|fail|error|degraded|blocked|stalled|paused|suspended/i;
/** Such as Scaling or WaitingForPods. An operator that stays there is stuck, and has refused nothing. */
const underWay = /[a-z]ing(?![a-z])|Progress/;

export function signalsOf({ status }: UnknownObject): Signal[] {
  if (!isRecord(status)) return [];
  const conditions = Array.isArray(status.conditions) ? status.conditions.filter(isRecord) : [];
  const phases = [status.phase, status.state].filter((each) => typeof each === "string");
  return [
    ...conditions.map((each) => ({
      type: String(each.type),
      status: String(each.status),
      word: typeof each.reason === "string" ? each.reason : "",
    })),
    ...phases.map((word) => ({ type: "phase", status: "", word })),
  ];
}

export function isRefusal({ type, status, word }: Signal): boolean {
  if (type === "Warning")
    return word !== "ReconcileFailed" && !underWay.test(word.replace(/missing/i, ""));
  if (refusing.test(type)) return status === "True";
  if (refusing.test(word)) return status !== "True";
  return status === "False" && !underWay.test(word) && !underWay.test(type);
}

export function isSameSignal(a: Signal, b: Signal): boolean {
  return a.type === b.type && a.status === b.status && a.word === b.word;
}

/** It is `undefined` for an object without a Ready condition. */
export function isReady(object: UnknownObject): boolean | undefined {
  const ready = signalsOf(object).find(({ type }) => type === "Ready");
  return ready && ready.status === "True";
}
