// Asks the operator once a second, and updates the page in place.
import { render } from "preact";
import type { PageState, Reply } from "../model.ts";
import { linkToObject, presentQuery } from "./address.ts";
import { App, type Shown } from "./app.tsx";
import { listenToKeys } from "./keyboard.ts";
import { idOf } from "./list.tsx";

const pollMs = 1_000;
const timeoutMs = 30_000;

class LivePage {
  #shown: Shown = {};
  #asking: AbortController | undefined;
  #timer: number | undefined;
  /** A row that moved between a press and its release would lose the click. */
  #isPressed = false;

  start(): void {
    addEventListener("hashchange", () => {
      this.#draw();
      void this.#refresh();
    });
    document.addEventListener("visibilitychange", () => void this.#refresh());
    addEventListener("pointerdown", ({ button }) => (this.#isPressed = button === 0));
    for (const type of ["pointerup", "pointercancel", "blur"])
      addEventListener(type, () => (this.#isPressed = false));
    listenToKeys();
    void this.#refresh();
  }

  async #refresh(): Promise<void> {
    clearTimeout(this.#timer);
    this.#asking?.abort();
    if (document.hidden) return;
    const asking = new AbortController();
    const answered = presentQuery();
    this.#asking = asking;
    const reply = await ask(location.hash.slice(1), asking.signal);
    if (asking.signal.aborted) return;
    this.#timer = setTimeout(() => void this.#refresh(), pollMs);
    if (this.#isPressed) return;

    const { last } = this.#shown;
    this.#shown =
      "outage" in reply
        ? { last, outage: reply.outage }
        : { last: { state: keepingOrder(reply.state, last?.state), answered } };
    this.#draw();
    if (last === undefined && "state" in reply) openOnTrouble(reply.state);
  }

  #draw(): void {
    const focused = document.activeElement as HTMLElement | null;
    render(<App {...this.#shown} query={presentQuery()} />, document.body);
    // An element that is moved loses the focus.
    if (focused?.isConnected && document.activeElement === document.body)
      focused.focus({ preventScroll: true });
    document.title = this.#shown.last?.state.name ?? "Keelson";
  }
}

async function ask(query: string, replaced: AbortSignal): Promise<Reply> {
  try {
    const signal = AbortSignal.any([replaced, AbortSignal.timeout(timeoutMs)]);
    const response = await fetch(`state?${query}`, { signal });
    if (response.ok) return (await response.json()) as Reply;
    return { outage: { title: "The operator cannot answer", error: await response.text() } };
  } catch {
    return {
      outage: {
        title: "The operator cannot be reached. It, or the port-forward, may have stopped",
      },
    };
  }
}

/** To move a row would clear the text that is selected in it, so the rows keep their order for that long. */
function keepingOrder(state: PageState, before: PageState | undefined): PageState {
  const selection = getSelection();
  const isInList = document.getElementById("objects")?.contains(selection?.anchorNode ?? null);
  if (before === undefined || !isInList || selection?.isCollapsed) return state;
  const places = new Map(before.rows.items.map((row, index) => [idOf(row), index]));
  const items = state.rows.items.toSorted(
    (a, b) => (places.get(idOf(a)) ?? places.size) - (places.get(idOf(b)) ?? places.size),
  );
  return { ...state, rows: { ...state.rows, items } };
}

/** Where there is room beside the list, the gravest case is shown at once. */
function openOnTrouble({ rows: { items } }: PageState): void {
  const hasRoom = document.querySelector("main")?.checkVisibility();
  if (location.hash === "" && hasRoom && items[0]?.findings[0]?.trouble)
    location.replace(linkToObject(items[0]));
}

new LivePage().start();
