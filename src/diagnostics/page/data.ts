import { isRecord, RecentMap, type Clock } from "../../base/index.ts";
import { compareEntries, type Entry } from "../../cache/index.ts";
import { linkTo } from "../../children/index.ts";
import { inCluster, type Controller } from "../../controller/index.ts";
import type { EventPipeline, RecordedEvent } from "../../events/index.ts";
import { externalNameOf } from "../../external/index.ts";
import type { Registry } from "../../lifecycle/index.ts";
import {
  formatKey,
  ownerLabel,
  parseKey,
  parseLabelSelector,
  readiness,
  statusOf,
  type Condition,
} from "../../resource/index.ts";
import { explain } from "../explain.ts";
import type { RunLog } from "../run-log.ts";

const pageSize = 100;
const maxEvents = 20;
const maxChildren = 100;

interface Sources {
  /** The operator's. */
  readonly name: string;
  readonly controllers: Registry<Controller>;
  readonly runLog: RunLog;
  readonly events: EventPipeline;
  readonly clock: Clock;
  readonly inspect: () => { readonly phase: string; readonly isReady: boolean };
}

type ShownEvent = Pick<RecordedEvent, "type" | "reason" | "message"> & { readonly at: Date };

function conditionsOf(entry: Entry): Pick<Condition, "type" | "status" | "reason" | "message">[] {
  const conditions: unknown = statusOf(entry.read())?.conditions;
  return (Array.isArray(conditions) ? conditions.filter(isRecord) : []).map(
    ({ type, status, reason, message }) => ({ type, status, reason, message }) as Condition,
  );
}

/** A cluster that is not connected stands in for its children, and comes first. */
function remoteChildren({ sites }: Controller, owner: Entry): { object: string; state: string }[] {
  const held = sites.heldBy(owner.key);
  const labels = parseLabelSelector({ [ownerLabel]: owner.uid });
  const cutOff = held
    .filter(({ site }) => !site.watches)
    .map(({ member }) => ({ object: `cluster ${member.name}`, state: member.state }));
  const children = held.flatMap(({ member, site }) =>
    (site.watches?.sourcesOf(owner.key) ?? [])
      .filter(({ role }) => role === "owns")
      .flatMap(({ view }) => view.find({ labels }))
      .map((child) => ({
        object: inCluster(`${child.kind.kind} ${child.key}`, member.name),
        state: readiness(child.read()).state,
      })),
  );
  return [...cutOff, ...children];
}

/** What the debug page shows. Of an object, that is its name and its conditions, and nothing else. */
export class DebugData {
  readonly stop: () => void;
  readonly #host: Sources;
  readonly #events = new RecentMap<string, ShownEvent[]>(5_000);

  constructor(host: Sources) {
    this.#host = host;
    this.stop = host.events.subscribe(({ type, reason, message, regarding }) => {
      const id = `${regarding.kind} ${formatKey(regarding)}`;
      const event = { type, reason, message, at: new Date(host.clock.wallTime()) };
      this.#events.set(id, [event, ...(this.#events.get(id) ?? [])].slice(0, maxEvents));
    });
  }

  /** Those that fail come first. Only the objects of one page are parsed. */
  objects({ filter, page }: { filter: string; page: number }): object {
    const words = filter.toLowerCase().split(/\s+/);
    const rows = this.#host.controllers
      .all()
      .flatMap(({ id: controller, declaration: { kind }, sources, keys }) =>
        sources.all[0]!.view.watched().map((entry) => ({
          entry,
          controller,
          kind: kind.kind,
          key: entry.key,
          state: keys.stateOf(entry.key),
        })),
      )
      .filter(({ controller, kind, key, state }) =>
        words.every((word) => `${controller} ${kind} ${key} ${state}`.toLowerCase().includes(word)),
      )
      .toSorted(
        (a, b) =>
          Number(b.state.startsWith("fail")) - Number(a.state.startsWith("fail")) ||
          compareEntries(a.entry, b.entry),
      );
    const from = Math.max(0, page) * pageSize;
    const { phase, isReady } = this.#host.inspect();
    return {
      operator: { name: this.#host.name, phase, isReady },
      total: rows.length,
      pageSize,
      rows: rows
        .slice(from, from + pageSize)
        .map(({ entry, ...row }) => ({ ...row, conditions: conditionsOf(entry) })),
    };
  }

  object({ controller: name, key }: { controller: string; key: string }): object | undefined {
    const controller = this.#host.controllers.all().find(({ id }) => id === name);
    const entry = controller?.sources.all[0]!.view.get(parseKey(key));
    if (controller === undefined || entry === undefined) return undefined;

    const sources = controller.sourcesOf(key);
    const children = sources.all
      .filter(({ role }) => role === "owns")
      .flatMap(({ kind, view }) => view.find(linkTo(kind, { owner: entry.read(), sources }).query));
    const remote = remoteChildren(controller, entry);
    const externals = controller.externalsOf(key).map((each) => ({
      object: externalNameOf(each),
      state: each.state === "created" && !each.unproven ? "ready" : "progressing",
    }));
    return {
      ...explain(key, { controller, runLog: this.#host.runLog }),
      kind: entry.kind.kind,
      key,
      conditions: conditionsOf(entry),
      childCount: externals.length + remote.length + children.length,
      children: [
        ...externals,
        ...remote,
        ...children.slice(0, maxChildren).map((child) => ({
          object: `${child.kind.kind} ${child.key}`,
          state: readiness(child.read()).state,
        })),
      ].slice(0, maxChildren),
      events: this.#events.get(`${entry.kind.kind} ${key}`) ?? [],
    };
  }
}
