import { isRecord } from "../base/index.ts";
import { isConversionAnnotation } from "../crd/index.ts";
import {
  appliedPrefix,
  createdMark,
  ensuredMark,
  formatKey,
  type KubeObject,
  type UnknownObject,
} from "../resource/index.ts";
import { currentOf, kindAndKey, type Ledger } from "./ledger.ts";

/** One object, with all that must differ between any two runs taken out. */
export interface ObjectSnapshot {
  readonly name: string;
  /** Its kind and namespace, under which it is compared if its name differs from run to run. */
  readonly group: string;
  /** `undefined` if it has been deleted. */
  readonly content: unknown;
  readonly creates: number;
  /** It is from `ctx.ensure` or `ctx.create`. */
  readonly isMadeOnce: boolean;
  /** The states that the present object has gone through. */
  readonly states: readonly unknown[];
}

export interface Snapshot {
  readonly objects: readonly ObjectSnapshot[];
  readonly external: unknown;
}

export const timeMark = "<time>";
const time = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
/** Whether a time in whole seconds was set anew cannot be told, as two runs may fall into one second. */
const roughTime = new RegExp(time.source.replace("(\\.\\d+)?", ""), "g");
const counters = new Set(["observedGeneration", "lastTransitionTime"]);

export function marksOf({ metadata }: KubeObject): string[] {
  return Object.entries(metadata.annotations ?? {}).flatMap(([key, value]) =>
    key.startsWith(appliedPrefix) ? [value] : [],
  );
}

function contentOf({
  metadata,
  apiVersion: _apiVersion,
  kind: _kind,
  ...rest
}: UnknownObject): object {
  const { labels, finalizers, ownerReferences, deletionTimestamp } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !key.startsWith(appliedPrefix) && !isConversionAnnotation(key),
  );
  const kept = {
    labels,
    annotations: Object.fromEntries(annotations),
    finalizers: finalizers?.toSorted(),
    ownerReferences,
    deletionTimestamp,
  };
  return { metadata: kept, ...rest };
}

/** Conditions are found by their type, since their order tells only which was set first. */
function normalised(value: unknown, replace: (text: string) => string): unknown {
  const json = JSON.stringify(value ?? null, (key, member: unknown) => {
    if (counters.has(key)) return undefined;
    const isConditions = key === "conditions" && Array.isArray(member) && member.every(isRecord);
    return isConditions
      ? Object.fromEntries(member.map(({ type, ...rest }) => [String(type), rest]))
      : member;
  });
  return JSON.parse(replace(json));
}

export function snapshotOf(ledger: Ledger, external: unknown): Snapshot {
  const places = [...ledger.places.values()]
    .map((place) => ({ place, seen: place.states.filter((state) => state !== undefined) }))
    .filter(({ seen }) => seen.length > 0);
  const standIns = new Map<string, string>();
  for (const {
    metadata: { uid, name, generateName },
    kind,
  } of places.flatMap(({ seen }) => seen)) {
    if (generateName && name.length > 5) standIns.set(name, `${generateName}*`);
    standIns.set(uid, `<UID of a ${kind}>`);
  }
  const keepingExactTimes = (text: string): string =>
    [...standIns]
      .reduce((result, [from, to]) => result.replaceAll(from, to), text)
      .replace(roughTime, timeMark);
  const replace = (text: string): string => keepingExactTimes(text).replace(time, timeMark);

  const objects = places.map(({ place, seen }): ObjectSnapshot => {
    const last = seen.at(-1)!;
    const now = currentOf(place);
    const states = seen
      .filter(({ metadata }) => metadata.uid === now?.metadata.uid)
      .map((state) => normalised(contentOf(state), keepingExactTimes));
    return {
      name: replace(kindAndKey(last)),
      group: `${last.kind} ${formatKey({ namespace: last.metadata.namespace, name: "*" })}`,
      content: now && normalised(contentOf(now), replace),
      creates: new Set(seen.map(({ metadata }) => metadata.uid)).size,
      isMadeOnce: marksOf(last).some((mark) => mark === createdMark || mark === ensuredMark),
      states,
    };
  });
  return { objects, external: normalised(external, replace) };
}
