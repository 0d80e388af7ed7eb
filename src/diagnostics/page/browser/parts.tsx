// Text from the cluster only ever becomes a text node, never markup.
import type { ComponentChildren, JSX } from "preact";
import type { Finding, Paged, Row, Trouble } from "../model.ts";
import { linkTo } from "./address.ts";

export type Tone = "good" | "bad" | "wait" | "plain";

export const troubleLooks: Readonly<Record<Trouble, { label: string; tone: Tone }>> = {
  failing: { label: "Failing", tone: "bad" },
  "not-ready": { label: "Not Ready", tone: "wait" },
  stuck: { label: "Stuck in deletion", tone: "bad" },
  looping: { label: "Looping", tone: "bad" },
  paused: { label: "Paused", tone: "plain" },
  waiting: { label: "Waiting", tone: "wait" },
};

export function toneOf(finding: Finding | undefined): Tone {
  return finding?.trouble ? troubleLooks[finding.trouble].tone : "plain";
}

export function Tag(props: { tone: Tone; children: ComponentChildren }): JSX.Element {
  return <span class={`tag ${props.tone}`}>{props.children}</span>;
}

export function TagsOf({ row }: { row: Row }): JSX.Element {
  return (
    <>
      {row.isReady && <Tag tone="good">Ready</Tag>}
      {row.findings.map((finding) => (
        <Tag key={finding.trouble ?? finding.title} tone={toneOf(finding)}>
          {finding.trouble ? troubleLooks[finding.trouble].label : finding.title}
        </Tag>
      ))}
    </>
  );
}

export function durationOf(ms: number): string {
  if (ms < 1_000) return `${Math.max(0, Math.round(ms))} ms`;
  const seconds = Math.round(ms / 1_000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7_200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800
    ? `${Math.round(seconds / 3_600)} h`
    : `${Math.round(seconds / 86_400)} days`;
}

export function Time({ at, now }: { at: number; now: number }): JSX.Element {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date(now).toDateString();
  return (
    <time dateTime={date.toISOString()}>
      {isToday ? date.toLocaleTimeString() : date.toLocaleString()}
    </time>
  );
}

/** A link that leads nowhere stays in place, so that it keeps the focus. */
export function Pager(props: { of: Paged<unknown>; field: "page" | "children" }): JSX.Element {
  const { items, page, pageSize, total } = props.of;
  const first = (page - 1) * pageSize;
  const step = (label: string, to: number): JSX.Element => {
    const exists = to >= 1 && (to - 1) * pageSize < total;
    return (
      <a
        class="button"
        aria-disabled={!exists}
        href={linkTo({ [props.field]: `${exists ? to : page}` })}
      >
        {label}
      </a>
    );
  };
  return (
    <div class="pager">
      <span class="dim">
        {total > 0 ? `${first + 1}–${first + items.length} of ${total}` : "No objects"}
      </span>
      {total > pageSize && step("Previous", page - 1)}
      {total > pageSize && step("Next", page + 1)}
    </div>
  );
}
