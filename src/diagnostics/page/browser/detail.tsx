import type { JSX } from "preact";
import type { Child, Detail, Finding, PageState, Query, ShownCondition } from "../model.ts";
import { isSameObject, linkToObject } from "./address.ts";
import { durationOf, Pager, Tag, TagsOf, Time, toneOf, type Tone } from "./parts.tsx";
import { Runs } from "./runs.tsx";

interface Props {
  readonly state: PageState;
  readonly query: Query;
  /** The query that the state answers, which may be about the object that was chosen before. */
  readonly answered: Query;
}

export function Chosen({ state, query, answered }: Props): JSX.Element {
  const { counts, notices, now } = state;
  if (query.key === undefined) {
    const isCalm = Object.entries(counts).every(([name, count]) => name === "all" || count === 0);
    const isAllWell = isCalm && notices.length === 0 && !query.filter;
    return (
      <main>
        <p class="empty">
          {isAllWell && "Nothing needs attention. "}Choose an object to see its runs.
        </p>
      </main>
    );
  }
  const object = (isSameObject(query, answered) && state.object) || "loading";
  return (
    <main key={`${query.controller} ${query.key}`}>
      <a class="back" href={linkToObject({})}>
        ← All objects
      </a>
      <div class="line">
        <h2 tabIndex={-1}>{query.key}</h2>
        {typeof object === "object" && <TagsOf row={object} />}
      </div>
      {typeof object === "object" ? (
        <Explanation object={object} now={now} />
      ) : (
        <p class="empty">{object === "gone" ? "This object is gone." : "Loading…"}</p>
      )}
    </main>
  );
}

function Explanation({ object, now }: { object: Detail; now: number }): JSX.Element {
  const { kind, controller, findings, conditions, children, runs } = object;
  return (
    <>
      <p class="dim">{`${kind}, controller ${controller}`}</p>
      <div id="findings">
        {findings
          .filter((each, index) => index === 0 || each.text)
          .map((each) => (
            <FindingCard key={each.trouble ?? each.title} finding={each} now={now} />
          ))}
      </div>
      <p id="next-run">{nextRunText(object.nextRun, now)}</p>
      {conditions.length > 0 && (
        <section id="conditions">
          <h3>Conditions</h3>
          <ul class="table">
            {conditions.map((each) => (
              <ConditionLine key={each.type} condition={each} object={object} />
            ))}
          </ul>
        </section>
      )}
      {children.total > 0 && (
        <section id="children">
          <h3>Children</h3>
          <ul class="table">
            {children.items.map((each) => (
              <ChildLine key={`${each.name} ${each.place}`} child={each} />
            ))}
          </ul>
          {children.total > children.pageSize && <Pager of={children} field="children" />}
        </section>
      )}
      <Runs runs={runs} controller={controller} now={now} />
    </>
  );
}

function FindingCard({ finding, now }: { finding: Finding; now: number }): JSX.Element {
  const { title, since, text, where } = finding;
  return (
    <div class={`finding ${toneOf(finding)}`}>
      <b>{title}</b>
      {since !== undefined && (
        <span class="dim">
          {" since "}
          <Time at={since} now={now} />
          {` (${durationOf(now - since)})`}
        </span>
      )}
      {text && <p class="text">{text}</p>}
      {where && <code>{`at ${where}`}</code>}
    </div>
  );
}

function nextRunText(next: Detail["nextRun"], now: number): string {
  if (typeof next === "number") return `The next run is in ${durationOf(next - now)}.`;
  return {
    running: "A run is in progress.",
    due: "The next run is due.",
    change: "It runs again when it, a child or something that it has read changes, or at a resync.",
    never: "This replica does not run it.",
  }[next];
}

/** Only Ready is known to be good when it is True. */
function ConditionLine(props: { condition: ShownCondition; object: Detail }): JSX.Element {
  const { type, status, reason, message, isOutdated } = props.condition;
  const ofTrue = props.object.isReady ? "good" : "plain";
  const tone = type !== "Ready" ? "plain" : status === "True" ? ofTrue : "wait";
  return (
    <li>
      <Tag tone={tone}>{`${type}=${status}`}</Tag>
      <div>
        <span>{reason}</span>
        {isOutdated && <span class="dim"> (of an earlier generation)</span>}
        {message && <p class="text dim">{message}</p>}
      </div>
    </li>
  );
}

const childTones: Readonly<Record<Child["state"], Tone>> = {
  failed: "bad",
  progressing: "wait",
  ready: "good",
  exists: "plain",
};

function ChildLine({ child: { name, place, state, message } }: { child: Child }): JSX.Element {
  return (
    <li>
      <Tag tone={childTones[state]}>{state}</Tag>
      <div>
        <span>{name}</span>
        {place && <span class="dim">{` ${place}`}</span>}
        {message && state !== "ready" && <p class="text dim">{message}</p>}
      </div>
    </li>
  );
}
