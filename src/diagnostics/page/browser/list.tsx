import type { JSX } from "preact";
import type { PageState, Query, Row, Trouble } from "../model.ts";
import { isSameObject, linkTo, linkToObject } from "./address.ts";
import { Pager, TagsOf, toneOf, troubleLooks, type Tone } from "./parts.tsx";

interface Props {
  readonly state: PageState;
  readonly query: Query;
}

export function idOf({ controller, key }: Row): string {
  return `${controller} ${key}`;
}

export function Counts({ state: { counts }, query }: Props): JSX.Element {
  const link = (show: Trouble | undefined, looks: { label: string; tone: Tone }): JSX.Element => {
    const count = counts[show ?? "all"];
    return (
      <a
        key={looks.label}
        class={count > 0 ? looks.tone : "none"}
        aria-current={show === query.show || undefined}
        href={linkTo({ show, page: undefined })}
      >
        <b>{count}</b> {looks.label}
      </a>
    );
  };
  return (
    <nav class="counts" aria-label="What needs attention">
      {Object.entries(troubleLooks).map(([trouble, looks]) => link(trouble as Trouble, looks))}
      {link(undefined, { label: "All", tone: "plain" })}
    </nav>
  );
}

export function List({ state: { rows }, query }: Props): JSX.Element {
  return (
    <section class="list" aria-label="Objects">
      <input
        id="filter"
        type="search"
        aria-label="Filter"
        placeholder="Filter by name, reason or Ready=False"
        value={query.filter ?? ""}
        onInput={({ currentTarget: { value: filter } }) =>
          location.replace(linkTo({ filter, page: undefined }))
        }
      />
      <ul id="objects" key={`${query.show} ${rows.page}`}>
        {rows.items.map((row) => (
          <li key={idOf(row)}>
            <ListRow row={row} isChosen={isSameObject(row, query)} />
          </li>
        ))}
      </ul>
      <Pager of={rows} field="page" />
    </section>
  );
}

function ListRow({ row, isChosen }: { row: Row; isChosen: boolean }): JSX.Element {
  const [gravest] = row.findings;
  return (
    <a
      class={toneOf(gravest)}
      href={linkToObject(row)}
      draggable={false}
      aria-current={isChosen || undefined}
    >
      <span class="line">
        <b>{row.key}</b>
        <TagsOf row={row} />
      </span>
      <span class="dim">{`${row.kind}, controller ${row.controller}`}</span>
      {gravest?.trouble && <span class="why">{gravest.text || gravest.title}</span>}
    </a>
  );
}
