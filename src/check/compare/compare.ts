import { canonicalJson, valueIn, type TreePath } from "../../base/index.ts";
import { ignoresObject } from "../options.ts";
import { alignedTo, pairUp } from "./align.ts";
import { timeMark, type ObjectSnapshot, type Snapshot } from "./snapshot.ts";
import { Comparison } from "./values.ts";

export interface Comparing {
  /** Paths such as `status.lastSync`, and kinds. */
  readonly ignore: readonly string[];
  /** The runs had the same history, so what is made once, and how often each thing was made, must agree too. */
  readonly isSameHistory: boolean;
}

/** One way in which a run's outcome is not that of the references. */
export interface Difference extends Pick<ObjectSnapshot, "name" | "kind" | "madeBy"> {
  /** `extra` and `missing` are about the object as a whole. `past` is about what has happened to it. */
  readonly type: "value" | "extra" | "missing" | "past";
  readonly path: TreePath;
  readonly text: string;
}

export const externalName = "The external state";

export function lineOf({ name, path, text }: Difference): string {
  return `${name}${path.length > 0 ? ` ${path.join(".")}` : ""}: ${text}`;
}

/** How a run's outcome differs from that of the references. */
export function differences(
  references: readonly Snapshot[],
  actual: Snapshot,
  comparing: Comparing,
): Difference[] {
  const { ignore, isSameHistory } = comparing;
  const snapshots = [actual, ...references];
  const madeOnce = (objects: readonly ObjectSnapshot[], { name }: ObjectSnapshot): boolean =>
    objects.every((other) => other.name !== name || other.isMadeOnce);
  const all = snapshots.flatMap(({ objects }) => objects);
  const runs = snapshots.map(({ objects }) =>
    objects.filter(
      (object) =>
        !ignoresObject(object, ignore) &&
        (isSameHistory || (object.content !== undefined && !madeOnce(all, object))),
    ),
  );
  const isStable = (name: string): boolean =>
    runs.slice(1).every((objects) => objects.some((object) => object.name === name));
  // The Pods that a controller has replaced do not count, so their names do not either.
  const unstableGroups = new Set(
    runs
      .slice(1)
      .flat()
      .filter(({ name, content, creates }) => (content ?? creates) && !isStable(name))
      .map(({ group }) => group),
  );
  const keyOf = ({ name, group }: ObjectSnapshot): string =>
    !isStable(name) && unstableGroups.has(group) ? group : name;

  const twins: Twins = new Map();
  const names = [...new Set(runs.flat().map(keyOf))].filter((name) => !ignore.includes(name));
  const ofObjects = names.flatMap((name) => {
    const peers = runs.map((objects) => objects.filter((object) => keyOf(object) === name));
    const { kind, madeBy } = peers.flat()[0]!;
    return differencesOfOne(peers, { ...comparing, name, twins }).map((each) => ({
      name,
      kind,
      madeBy,
      ...each,
    }));
  });
  const expected = alignedTo(
    actual.external,
    references.map(({ external }) => external),
  );
  const { found } = new Comparison({ isSecret: false, ignore }).compare(expected, actual.external);
  const outside = { name: externalName, kind: "", madeBy: undefined, type: "value" } as const;
  return [...found.map((each) => ({ ...outside, ...each })), ...ofObjects];
}

type Part = Pick<Difference, "type" | "path" | "text">;
/** By the values that a field has in the references, the first field that has those. */
type Twins = Map<string, { where: string; value: string }>;
type Setting = Comparing & { readonly name: string; readonly twins: Twins };

/** Takes, for the actual run and each reference, the objects that go by one name. */
function differencesOfOne(all: readonly (readonly ObjectSnapshot[])[], setting: Setting): Part[] {
  const [found = [], ...expected] = all.map((objects) =>
    objects.filter(({ content }) => content !== undefined),
  );
  const count = expected[0]!.length;
  if (expected.some(({ length }) => length !== count)) return [];
  const { kind, madeBy } = all.flat()[0]!;
  if (found.length !== count) {
    // A StatefulSet retains the claims of the Pods that it once had.
    const isRetained = madeBy === "cluster" && kind === "PersistentVolumeClaim";
    if (isRetained && !setting.isSameHistory) return [];
    const counts = `expected ${count}, found ${found.length}`;
    const text = found.length === 0 ? "is missing" : count === 0 ? "should not exist" : counts;
    return [{ type: found.length < count ? "missing" : "extra", path: [], text }];
  }

  const contents = found.map(({ content }) => content);
  const ordered = expected.map((objects) =>
    pairUp(
      contents,
      objects.map(({ content }) => content),
    ).map((at) => objects[at]!),
  );
  return [
    ...(setting.isSameHistory ? [...creationCounts(all), ...missedRestarts(all)] : []),
    ...found.flatMap((object, index) =>
      differencesOfContent(object, { ...setting, peers: ordered.map((each) => each[index]!) }),
    ),
  ];
}

function creationCounts(all: readonly (readonly ObjectSnapshot[])[]): Part[] {
  const [made = 0, usual = 0, ...others] = all.map((objects) =>
    objects.reduce((sum, { creates = 0 }) => sum + creates, 0),
  );
  // To restart a Pod once more is how an operator makes sure that it was restarted.
  const isHarmless = all.flat()[0]!.kind === "Pod" && made > usual;
  if (made === usual || isHarmless || others.some((each) => each !== usual)) return [];
  const times = (count: number): string => ["never", "once", "twice"][count] ?? `${count} times`;
  const text = `was created ${times(made)}, and without the fault ${times(usual)}`;
  return [{ type: "past", path: [], text }];
}

/** An application may reload its files by itself. That the operator restarts it without the fault shows that this one does not. */
function missedRestarts([
  actual = [],
  ...references
]: readonly (readonly ObjectSnapshot[])[]): Part[] {
  const inputsOf = (pods: readonly ObjectSnapshot[]): string[] =>
    pods.flatMap(({ outdated }) => outdated.map(({ name }) => name));
  if (!references.every((pods) => pods.some((pod) => pod.wasDeletedByOperator))) return [];
  return [...new Set(inputsOf(actual))]
    .filter((name) => !inputsOf(references.flat()).includes(name))
    .map((name) => ({
      type: "past",
      path: [],
      text: `still runs with what the ${name} held before`,
    }));
}

function differencesOfContent(
  object: ObjectSnapshot,
  { peers, name, twins, ignore, isSameHistory }: Setting & { peers: readonly ObjectSnapshot[] },
): Part[] {
  const comparison = new Comparison({
    isSecret: object.isExternal ?? object.kind === "Secret",
    ignore,
  });
  const expected = alignedTo(
    object.content,
    peers.map(({ content }) => content),
  );
  const { found, masked } = comparison.compare(expected, object.content);
  const parts = found.map((each): Part => ({ type: "value", ...each }));
  if (!isSameHistory) return parts;

  for (const path of [...masked, ...comparison.times(object.content)]) {
    if (distinctValues(object, path) > 1 && peers.every((peer) => distinctValues(peer, path) === 1))
      parts.push({ type: "past", path, text: "was set to a new value, where it should stay put" });
    const values = expected.map((content) => valueIn(content, path));
    // Two times can be equal by chance.
    const isRandom = (each: unknown): boolean =>
      typeof each === "string" && /[a-z]/i.test(each) && !each.includes(timeMark);
    if (!values.every(isRandom)) continue;
    const value = canonicalJson(valueIn(object.content, path));
    const twin = twins.get(values.join()) ?? { where: `${name} ${path.join(".")}`, value };
    twins.set(values.join(), twin);
    if (twin.value !== value)
      parts.push({ type: "past", path, text: `should equal ${twin.where}` });
  }
  return parts;
}

function distinctValues({ states }: ObjectSnapshot, path: TreePath): number {
  return new Set(
    states()
      .map((state) => valueIn(state, path))
      .filter((value) => value !== undefined)
      .map(canonicalJson),
  ).size;
}
