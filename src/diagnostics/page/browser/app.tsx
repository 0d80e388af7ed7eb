import type { JSX } from "preact";
import type { Outage, PageState, Query } from "../model.ts";
import { Chosen } from "./detail.tsx";
import { Counts, List } from "./list.tsx";
import { Tag } from "./parts.tsx";

export interface Shown {
  /** The last that the operator has sent. It stays, greyed, during an outage. */
  readonly last?: { readonly state: PageState; readonly answered: Query } | undefined;
  readonly outage?: Outage | undefined;
}

export function App({ last, outage, query }: Shown & { query: Query }): JSX.Element {
  const { name = "Keelson", phase, notices = [] } = last?.state ?? {};
  return (
    <>
      <header>
        <h1>{name}</h1>
        {phase && !outage && <Tag tone={phase === "running" ? "plain" : "wait"}>{phase}</Tag>}
      </header>
      <div id="notices" role="status">
        {outage && (
          <div class={`finding ${outage.error ? "bad" : "wait"}`}>
            <b>{outage.title}</b>
            {outage.error && <pre class="text">{outage.error}</pre>}
          </div>
        )}
        {(outage ? [] : notices).map((notice) => (
          <p key={notice} class="finding wait">
            {notice}
          </p>
        ))}
      </div>
      {last && (
        <div
          class={`panes ${query.key === undefined ? "" : "has-choice"} ${outage ? "stale" : ""}`}
        >
          <Counts state={last.state} query={query} />
          <List state={last.state} query={query} />
          <Chosen {...last} query={query} />
        </div>
      )}
    </>
  );
}
