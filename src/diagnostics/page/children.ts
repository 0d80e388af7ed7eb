import { isTurnSpent, laterTurn } from "../../base/index.ts";
import type { Entry, View } from "../../cache/index.ts";
import { linkTo, type ExternalEntry } from "../../children/index.ts";
import type { Controller } from "../../controller/index.ts";
import { externalNameOf } from "../../external/index.ts";
import { ownerLabel, parseLabelSelector } from "../../resource/index.ts";
import type { FactsCache } from "./facts.ts";
import type { Child } from "./model.ts";

const order: readonly Child["state"][] = ["failed", "progressing", "ready", "exists"];

/** An owner's children in its cluster, in other clusters and in other systems. Those that have failed come first. */
export async function childrenOf(
  owner: Entry,
  { controller, facts }: { controller: Controller; facts: FactsCache },
): Promise<Child[]> {
  const children = [
    ...controller.externalsOf(owner.key).map(externalChild),
    ...cutOffClusters(owner, controller),
  ];
  for (const { view, entries, place } of cachedChildren(owner, controller)) {
    for (const entry of entries) {
      if (isTurnSpent()) await laterTurn();
      const { state, message } = facts.of(entry, view);
      children.push({ name: `${entry.kind.kind} ${entry.key}`, place, state, message });
    }
  }
  const distinct = new Map(children.map((child) => [`${child.name} ${child.place}`, child]));
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  return [...distinct.values()].sort(
    (a, b) => order.indexOf(a.state) - order.indexOf(b.state) || byName(a.name, b.name),
  );
}

function cachedChildren(
  owner: Entry,
  controller: Controller,
): { view: View; entries: Entry[]; place?: string }[] {
  const sources = controller.sourcesOf(owner.key);
  const labels = parseLabelSelector({ [ownerLabel]: owner.uid });
  const local = sources.all
    .filter(({ role }) => role === "owns")
    .map(({ kind, view }) => ({
      view,
      entries: view.find(linkTo(kind, { owner: owner.read(), sources }).query),
    }));
  const remote = controller.sites
    .heldBy(owner.key)
    .flatMap(({ member, site }) =>
      (site.watches?.sourcesOf(owner.key) ?? [])
        .filter(({ role }) => role === "owns")
        .map(({ view }) => ({ view, entries: view.find({ labels }), place: `in ${member.name}` })),
    );
  return [...local, ...remote];
}

/** A cluster that is not connected stands in for its children. */
function cutOffClusters({ key }: Entry, { sites }: Controller): Child[] {
  return sites.cutOffFrom(key).map((member) => ({
    name: `Cluster ${member.name}`,
    state: member.state === "connecting" ? "progressing" : "failed",
    message: `It ${member.trouble}, so its children cannot be seen`,
  }));
}

const externalStates = {
  creating: ["progressing", "A create may have been sent, and its outcome is not known yet"],
  refused: ["failed", "The other system has refused to create it"],
  created: ["exists", ""],
  deleting: ["progressing", "It is being deleted"],
} as const;

function externalChild(entry: ExternalEntry): Child {
  const [state, message] = entry.unproven
    ? (["progressing", "It is not proven to be this object's, so it is left alone"] as const)
    : externalStates[entry.state];
  const place = `in another system${entry.id === undefined ? "" : `, with the ID ${entry.id}`}`;
  return { name: externalNameOf(entry), place, state, message };
}
