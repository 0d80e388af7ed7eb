import type { JSX } from "preact";
import type { ShownRun, ShownWrite } from "../model.ts";
import { durationOf, Tag, Time, type Tone } from "./parts.tsx";

interface Setting {
  readonly controller: string;
  readonly now: number;
}

const results: Readonly<Record<string, readonly [string, Tone]>> = {
  success: ["succeeded", "good"],
  requeue_after: ["succeeded", "good"],
  requeue: ["put off", "wait"],
  error: ["failed", "bad"],
  running: ["running", "wait"],
};

export function Runs({ runs, ...setting }: Setting & { runs: readonly ShownRun[] }): JSX.Element {
  return (
    <section id="runs">
      <h3>Runs</h3>
      {runs.length === 0 && <p class="dim">There has been no recent run.</p>}
      <ol>
        {runs.map((run) => (
          <Run key={run.repeats.at(-1) ?? run.id} run={run} {...setting} />
        ))}
      </ol>
    </section>
  );
}

function Run({ run, controller, now }: Setting & { run: ShownRun }): JSX.Element {
  const { id, startedAt, durationMs, result, triggers, repeats, reads, writes, events } = run;
  const isInEvent = !run.error?.where && events.some(({ message }) => message === run.error?.text);
  const error = isInEvent ? undefined : run.error;
  const earlier = repeats.length === 1 ? "run" : `${repeats.length} runs`;
  const [label, tone] = results[result] ?? [result, "plain"];
  return (
    <li class={tone}>
      <div class="line">
        <Time at={startedAt} now={now} />
        <Tag tone={tone}>{label}</Tag>
        <span class="dim">{`${durationOf(durationMs)}, run ${id} of ${controller}`}</span>
        {repeats.length > 0 && <span>{`like the ${earlier} before it`}</span>}
      </div>
      <dl>
        <dt>Trigger</dt>
        <dd>{triggers.join(", ")}</dd>
        {reads.length > 0 && <dt>Read</dt>}
        {reads.map(({ text, isMissing }) => (
          <dd key={text}>
            {text} {isMissing && <Tag tone="wait">not found</Tag>}
          </dd>
        ))}
        {writes.length + run.inventoryWrites > 0 && <dt>Wrote</dt>}
        {writes.map((write, index) => (
          <Write key={index} write={write} />
        ))}
        {run.inventoryWrites > 0 && (
          <dd class="dim">{`Keelson's inventory of the children (${run.inventoryWrites})`}</dd>
        )}
        {error && <dt>{result === "error" ? "Error" : "Note"}</dt>}
        {error && (
          <dd>
            <span class="text">{error.text}</span>{" "}
            {error.where && <code>{`at ${error.where}`}</code>}
          </dd>
        )}
        {events.length > 0 && <dt>Events</dt>}
        {events.map(({ type, reason, message }, index) => (
          <dd key={`event ${index}`}>
            <Tag tone={type === "Warning" ? "wait" : "plain"}>{reason}</Tag>{" "}
            <span class="text">{message}</span>
          </dd>
        ))}
      </dl>
    </li>
  );
}

const outcomes: Readonly<Record<string, readonly [string, Tone]>> = {
  created: ["created", "good"],
  absent: ["already gone", "plain"],
  pending: ["no response yet", "wait"],
  refused: ["refused", "bad"],
  failed: ["failed", "bad"],
};

function Write({ write }: { write: ShownWrite }): JSX.Element {
  const { object, verb, outcome, reason, message, fields } = write;
  const [label, tone] = outcomes[outcome] ?? [outcome, "plain"];
  const isRejected = outcome === "refused" || outcome === "failed";
  return (
    <dd>
      <Tag tone={tone}>{label}</Tag> {object}
      {isRejected && <span class="dim">{` (${verb}: ${reason})`}</span>}
      {isRejected && message && <p class="text dim">{message}</p>}
      {fields.map(({ path, before, after }, index) => (
        <code key={index} class="field">
          {path}
          {(before ?? after) && (
            <span class="dim">{`: ${before ? `${before} → ` : ""}${after ?? "removed"}`}</span>
          )}
        </code>
      ))}
    </dd>
  );
}
