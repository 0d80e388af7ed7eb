import { valueIn } from "../../base/index.ts";
import {
  appliedPrefix,
  controllerOf,
  createdMark,
  ensuredMark,
  formatKey,
  type KubeObject,
  type UnknownObject,
} from "../../resource/index.ts";
import type { ExternalChildren } from "../trial/externals.ts";
import { currentOf, kindAndKey, type Ledger, type Tracked } from "../trial/ledger.ts";
import { contentOf, withoutHistory } from "./content.ts";
import { outdatedInputs, type OutdatedInput } from "./started-with.ts";

/** One object, with all that must differ between any two runs taken out. */
export interface ObjectSnapshot {
  readonly name: string;
  readonly kind: string;
  /** Its kind and namespace, under which it is compared if its name differs from run to run. */
  readonly group: string;
  readonly madeBy: Tracked["madeBy"];
  /** `undefined` if it has been deleted. */
  readonly content: unknown;
  /** How often it was created. It is `undefined` where that depends on timing. */
  readonly creates: number | undefined;
  /** It holds data or runs once, and the operator has created it and never changed it. */
  readonly isMadeOnce: boolean;
  readonly isExternal?: boolean;
  /** The states that the present object has gone through. */
  readonly states: () => readonly unknown[];
  readonly outdated: readonly OutdatedInput[];
  readonly wasDeletedByOperator: boolean;
}

export interface Snapshot {
  readonly objects: readonly ObjectSnapshot[];
  readonly external: unknown;
}

export const timeMark = "<time>";
const time = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
/** Whether a time in whole seconds was set anew cannot be told, as two runs may fall into one second. */
const roughTime = new RegExp(time.source.replace("(\\.\\d+)?", ""), "g");
const generated = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|\b10\.244\.\d+\.\d+/g;
/** A word such as `db-0` in a text of JSON, unless it is a key. */
const numbered = /(?<![\w-])[a-z\d][a-z\d-]*-\d+(?![\w-]|":)/g;
/** Such a child is part of a running whole, so it must follow the spec however it was made. */
const followsSpec =
  /^(Deployment|StatefulSet|DaemonSet|CronJob|Service|Ingress|NetworkPolicy|PodDisruptionBudget|HorizontalPodAutoscaler)$/;

export function marksOf({ metadata }: KubeObject): string[] {
  return Object.entries(metadata.annotations ?? {}).flatMap(([key, value]) =>
    key.startsWith(appliedPrefix) ? [value] : [],
  );
}

/** Which of a workload's Pods has a role, such as that of the primary, depends on the order of their starts. So they are not told apart. */
function isMember({ madeBy }: Tracked, { kind, metadata }: UnknownObject): boolean {
  return madeBy === "cluster" && kind === "Pod" && metadata.generateName !== undefined;
}

/** Gives the function that puts fixed words in the place of UIDs, addresses and generated names. */
function standInsOf(ledger: Ledger): (text: string, options?: { isName: boolean }) => string {
  const values = new Map<string, string>();
  const names = new Map<string, string>();
  const revisions = new Set<string>();
  const members = new Map<string, string>();
  for (const place of ledger.places.values()) {
    for (const state of place.states.filter((each) => each !== undefined)) {
      const { uid, name, generateName, labels } = state.metadata;
      // The Pods of a StatefulSet have a generateName too, and their own numbers.
      if (generateName && name.length === Math.min(generateName.length, 58) + 5)
        names.set(name, `${generateName}*`);
      const revision = labels?.["pod-template-hash"] ?? labels?.["controller.kubernetes.io/hash"];
      if (revision) revisions.add(revision);
      values.set(uid, `<UID of a ${state.kind}>`);
      const ip = state.kind === "Pod" && valueIn(state, ["status", "podIP"]);
      const isLive = currentOf(place)?.metadata.uid === uid;
      if (typeof ip === "string") values.set(ip, `<IP of a ${isLive ? "" : "past "}Pod>`);
      if (isLive && isMember(place, state)) members.set(name, `${generateName}*`);
    }
  }
  const pairs = [...names, ...[...revisions].map((revision) => [revision, "<revision>"] as const)];
  return (text, { isName } = { isName: false }) =>
    pairs.reduce(
      (result, [from, to]) => result.replaceAll(from, to),
      text
        .replace(generated, (found) => values.get(found) ?? found)
        .replace(numbered, (found) => (isName ? found : (members.get(found) ?? found))),
    );
}

/** Of what the workload controllers make, only claims and the Pods that stay are compared. */
function isCompared({ madeBy }: Tracked, { kind, metadata }: UnknownObject): boolean {
  if (madeBy !== "cluster" || kind === "PersistentVolumeClaim") return true;
  return kind === "Pod" && controllerOf(metadata.ownerReferences)?.kind !== "Job";
}

export function snapshotOf(ledger: Ledger, external: unknown): Snapshot {
  const withStandIns = standInsOf(ledger);
  const normalised = (value: unknown, times: RegExp): unknown =>
    JSON.parse(
      withStandIns(JSON.stringify(value ?? null, withoutHistory)).replace(times, timeMark),
    );

  const objects = [...ledger.places.values()].flatMap((place): ObjectSnapshot | [] => {
    const seen = place.states.filter((state) => state !== undefined);
    const last = seen.at(-1);
    if (last === undefined || !isCompared(place, last)) return [];
    const now = currentOf(place);
    const { kind, metadata } = last;
    const isOfCluster = place.madeBy === "cluster";
    const writes = ledger.changes.filter((change) => change.place === place);
    const isPatched = writes.some(({ type, paths }) => type === "changed" && paths.length > 0);
    const marks = marksOf(last);
    const isCreated =
      marks.some((mark) => mark === createdMark || mark === ensuredMark) ||
      (kind === "Job" && place.madeBy === "operator" && marks.length === 0);
    const name = isMember(place, last)
      ? `Pod ${metadata.namespace}/${metadata.generateName}*`
      : kindAndKey(last, place);
    // How often a controller has replaced a Pod depends on how many templates it has seen.
    const isCounted = !isOfCluster || kind !== "Pod";
    return {
      name: withStandIns(name, { isName: true }).replace(time, timeMark),
      kind,
      group: `${kind} ${formatKey({ namespace: metadata.namespace, name: "*" })}${place.cluster ? ` in ${place.cluster}` : ""}`,
      madeBy: place.madeBy,
      content: now && normalised(contentOf(now, { isOfCluster }), time),
      creates: isCounted ? new Set(seen.map((each) => each.metadata.uid)).size : undefined,
      isMadeOnce: isCreated && !isPatched && !followsSpec.test(kind),
      states: () =>
        seen
          .filter((each) => each.metadata.uid === now?.metadata.uid)
          .map((state) => normalised(contentOf(state, { isOfCluster }), roughTime)),
      wasDeletedByOperator: writes.some(({ type }) => type === "deleted"),
      outdated: now && kind === "Pod" ? outdatedInputs(place, ledger) : [],
    };
  });
  return { objects, external: normalised(external, time) };
}

/** A child that is kept outlasts the spec that has made it, so it is not compared. */
export function snapshotsOfExternals({ all }: ExternalChildren): ObjectSnapshot[] {
  return all.flatMap(({ type, name, fields = {}, isGone, isKept }): ObjectSnapshot | [] =>
    isKept
      ? []
      : {
          name,
          kind: type,
          group: type,
          madeBy: "operator",
          content: isGone ? undefined : fields,
          creates: 1,
          isMadeOnce: false,
          isExternal: true,
          states: () => [],
          outdated: [],
          wasDeletedByOperator: isGone,
        },
  );
}
