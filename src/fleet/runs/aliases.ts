// Several Secrets can lead to one cluster, as during a rename. A child that is wanted through one of
// them must not be pruned through another.
import type { RemoteEntries } from "../../children/index.ts";
import type { Visit } from "./visit.ts";

/** What a run has done in one cluster, through all its Secrets. */
interface Group {
  readonly wanted: Set<string>;
  isInDoubt: boolean;
  hasListed: boolean;
}

/** Clusters are told apart by their IDs. One whose ID is unknown may be any at its address. */
export function sameClusters(
  visits: readonly Visit[],
  recorded: RemoteEntries | undefined,
): (visit: Visit) => Group {
  const idOf = ({ member }: Visit): string | undefined =>
    member.id ?? recorded?.get(member.name)?.id;
  const vagueHosts = new Set(
    visits.filter((visit) => visit.isHeld && !idOf(visit)).map(({ member }) => member.host),
  );
  const namesOf = (visit: Visit): string[] => {
    const { name, host } = visit.member;
    return [
      idOf(visit) ?? name,
      ...(host !== undefined && (vagueHosts.has(host) || !idOf(visit)) ? [host] : []),
    ];
  };
  const groups = new Map<string, Group>();
  const add = (
    group: Group,
    other: Omit<Group, "wanted"> & { wanted: Iterable<string> },
  ): Group => {
    for (const id of other.wanted) group.wanted.add(id);
    group.isInDoubt ||= other.isInDoubt;
    group.hasListed ||= other.hasListed;
    return group;
  };
  const empty = (): Group => ({ wanted: new Set(), isInDoubt: false, hasListed: false });
  for (const visit of visits) {
    const { opened, hasListed, isInDoubt, member } = visit;
    const own = { wanted: opened?.children.wanted ?? [], isInDoubt, hasListed };
    for (const name of [idOf(visit) ?? member.name, member.host ?? member.name])
      groups.set(name, add(groups.get(name) ?? empty(), own));
  }
  return (visit) => {
    const found = namesOf(visit).map((name) => groups.get(name)!);
    return found.length === 1 ? found[0]! : found.reduce(add, empty());
  };
}
