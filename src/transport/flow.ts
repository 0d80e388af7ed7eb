import { Fifo } from "../base/index.ts";

/**
 * A sender whose requests share its turns when they have to wait, such as one run of a controller.
 * Flows take turns, and so do the flows within one, so none can hold up another by sending more.
 */
export class Flow {
  readonly parent: Flow | undefined;
  /** The limiter's count of this flow's requests that have started and not yet ended. */
  inFlight = 0;

  constructor(parent?: Flow) {
    this.parent = parent;
  }
}

/** What waits, by flow. It is served in turn among parent flows, and within each among its flows. */
export class FairQueue<T> {
  readonly #groups = new Map<Flow, Map<Flow, Fifo<T>>>();

  get isEmpty(): boolean {
    return this.#groups.size === 0;
  }

  push(flow: Flow, item: T): void {
    const group = this.#groups.get(flow.parent ?? flow) ?? new Map<Flow, Fifo<T>>();
    const items = group.get(flow) ?? new Fifo<T>();
    items.push(item);
    this.#groups.set(flow.parent ?? flow, group.set(flow, items));
  }

  /** Takes from the first flow that may go. That flow and its parent then go to the back. */
  shift(mayGo: (flow: Flow) => boolean): T | undefined {
    for (const [parent, group] of this.#groups) {
      for (const [flow, items] of group) {
        if (!mayGo(flow)) continue;
        const item = items.shift();
        group.delete(flow);
        this.#groups.delete(parent);
        if (items.size > 0) group.set(flow, items);
        if (group.size > 0) this.#groups.set(parent, group);
        return item;
      }
    }
    return undefined;
  }
}
