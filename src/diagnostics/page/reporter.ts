import { isTurnSpent, laterTurn, type Clock } from "../../base/index.ts";
import { compareEntries, type Entry } from "../../cache/index.ts";
import type { Controller, KeySnapshot } from "../../controller/index.ts";
import type { Registry } from "../../lifecycle/index.ts";
import { parseKey } from "../../resource/index.ts";
import { childrenOf } from "./children.ts";
import { FactsCache } from "./facts.ts";
import { findingsOf, rank, type Evidence } from "./findings.ts";
import {
  troubles,
  type Detail,
  type Finding,
  type PageState,
  type Query,
  type Row,
} from "./model.ts";
import { noticesOf, obstacleOf, type OperatorState } from "./notices.ts";
import { pageOf } from "./paging.ts";
import { showRuns } from "./runs.ts";

interface Options {
  /** The operator's. */
  readonly name: string;
  readonly controllers: Registry<Controller>;
  readonly clock: Clock;
  readonly inspect: () => OperatorState;
}

/** One object of one controller, with what is known of it. */
interface Case {
  readonly controller: Controller;
  readonly entry: Entry;
  readonly evidence: Evidence;
  readonly findings: readonly Finding[];
}

/** Answers the page's queries. Of an object's content it gives the conditions and the finalizers, and nothing else. */
export class PageReporter {
  readonly #options: Options;
  readonly #facts = new FactsCache();

  constructor(options: Options) {
    this.#options = options;
  }

  async report(query: Query): Promise<PageState> {
    const { name, controllers, clock, inspect } = this.#options;
    const operator = inspect();
    const cases = await this.#matching(query.filter ?? "", operator);
    const having = (trouble: string): Case[] =>
      cases.filter(({ findings }) => findings.some((each) => each.trouble === trouble));
    const counts = Object.fromEntries(troubles.map((each) => [each, having(each).length]));
    const sorted = (query.show ? having(query.show) : cases).sort(
      (a, b) => rank(a.findings[0]) - rank(b.findings[0]) || compareEntries(a.entry, b.entry),
    );
    const page = pageOf(sorted, { asked: query.page, pageSize: 100 });
    return {
      name,
      phase: operator.phase,
      notices: noticesOf(operator, controllers.all()),
      counts: { ...counts, all: cases.length } as PageState["counts"],
      rows: { ...page, items: page.items.map(rowOf) },
      object: query.key === undefined ? undefined : await this.#detail(query, operator),
      now: clock.wallTime(),
    };
  }

  /** It gives way often, as the first query parses every object. */
  async #matching(filter: string, operator: OperatorState): Promise<Case[]> {
    const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
    const cases: Case[] = [];
    for (const controller of this.#options.controllers.all()) {
      const examine = this.#examiner(controller, operator);
      for (const entry of controller.sources.all[0]!.view.watched()) {
        if (isTurnSpent()) await laterTurn();
        const found = examine(entry);
        if (words.length === 0 || matches(found, words)) cases.push(found);
      }
    }
    return cases;
  }

  #examiner(controller: Controller, { leader, shard }: OperatorState): (entry: Entry) => Case {
    const { clock } = this.#options;
    const { keys, sites, sources, declaration } = controller;
    const obstacle = obstacleOf(controller);
    // Once all objects have been queued, one that has no record has been turned away by `when`.
    const mayExclude = declaration.options.when !== undefined && !controller.isPreparing;
    const passedOver = (key: string): Evidence["passedOver"] => {
      if (keys.stateOf(key) !== "not-owned") return mayExclude ? "excluded" : undefined;
      const isSharded = shard !== undefined && declaration.options.sharded !== false;
      return { holder: isSharded ? keys.holderOf(key) : leader.holder };
    };
    return (entry) => {
      const snapshot = keys.snapshotOf(entry);
      const evidence: Evidence = {
        facts: this.#facts.of(entry, sources.all[0]!.view),
        snapshot,
        obstacle,
        passedOver: snapshot === undefined ? passedOver(entry.key) : undefined,
        cutOff: sites
          .cutOffFrom(entry.key)
          .map((member) => `The cluster ${member.name} ${member.trouble}`),
        now: clock.wallTime(),
      };
      return { controller, entry, evidence, findings: findingsOf(evidence) };
    };
  }

  async #detail(query: Query, operator: OperatorState): Promise<PageState["object"]> {
    const { controllers } = this.#options;
    const { key = "" } = query;
    const controller = controllers.all().find(({ id }) => id === query.controller);
    if (controller === undefined) return operator.phase === "starting" ? "loading" : "gone";
    const { view } = controller.sources.all[0]!;
    const entry = view.get(parseKey(key));
    if (entry === undefined) return view.isSynced && !view.isHandingOver ? "gone" : "loading";

    const children = await childrenOf(entry, { controller, facts: this.#facts });
    const page = pageOf(children, { asked: query.children, pageSize: 50 });
    const found = this.#examiner(controller, operator)(entry);
    const { facts, snapshot, now } = found.evidence;
    return {
      ...rowOf(found),
      nextRun: nextRunOf(found.evidence),
      conditions: facts.conditions,
      children: page,
      runs: showRuns(notesOf(snapshot), now),
    };
  }
}

function rowOf({ controller, entry, evidence, findings }: Case): Row {
  return {
    controller: controller.id,
    kind: entry.kind.kind,
    key: entry.key,
    isReady: evidence.facts.state === "ready" && findings.every((each) => !each.trouble),
    findings,
  };
}

/** A word such as `ready=false` must be a whole condition. Any other may be part of a name, a reason or a finding. */
function matches(
  { controller, entry, evidence, findings }: Case,
  words: readonly string[],
): boolean {
  const { conditions } = evidence.facts;
  const states = conditions.map(({ type, status }) => `${type}=${status}`.toLowerCase());
  const reasons = conditions.map(({ reason }) => reason);
  const parts = [controller.id, entry.kind.kind, entry.key, ...reasons];
  const text = [...parts, ...findings.flatMap((each) => [each.trouble, each.title, each.text])]
    .join(" ")
    .toLowerCase();
  return words.every((word) =>
    word.includes("=") ? states.some((state) => state.startsWith(word)) : text.includes(word),
  );
}

function nextRunOf({ snapshot, passedOver, obstacle, now }: Evidence): Detail["nextRun"] {
  if (snapshot?.running) return "running";
  if (passedOver !== undefined) return passedOver === "excluded" ? "change" : "never";
  const dueInMs = snapshot ? snapshot.dueInMs : 0;
  if (dueInMs === undefined) return "change";
  return dueInMs === 0 || obstacle !== undefined ? "due" : now + dueInMs;
}

/** The run that has last failed is kept even if the history has forgotten it. */
function notesOf(snapshot: KeySnapshot | undefined): KeySnapshot["runs"] {
  const { running, runs = [], failure } = snapshot ?? {};
  return [...new Set([running, ...runs, failure?.note])].filter((note) => note !== undefined);
}
