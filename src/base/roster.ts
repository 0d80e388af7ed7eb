interface Link<T> {
  value: T | undefined;
  previous: Link<T> | undefined;
  next: Link<T> | undefined;
}

/**
 * Members that come and go all the time, in the order in which they came. A long-lived `Set` is
 * unfit for that: each table that it outgrows points to the next and keeps its members, so V8
 * moves them all to the old generation, with whatever they refer to.
 */
export class Roster<T> {
  #first: Link<T> | undefined;
  #last: Link<T> | undefined;
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** Returns the way to take the member off again, which does nothing once it is off. */
  add(value: T): () => void {
    const link: Link<T> = { value, previous: this.#last, next: undefined };
    if (this.#last === undefined) this.#first = link;
    else this.#last.next = link;
    this.#last = link;
    this.#size += 1;
    return () => this.#remove(link);
  }

  /** Takes off the member that came first. */
  shift(): T | undefined {
    const value = this.#first?.value;
    if (this.#first !== undefined) this.#remove(this.#first);
    return value;
  }

  #remove(link: Link<T>): void {
    const { previous, next } = link;
    if (previous === undefined && this.#first !== link) return;
    if (previous === undefined) this.#first = next;
    else previous.next = next;
    if (next === undefined) this.#last = previous;
    else next.previous = previous;
    link.value = link.previous = link.next = undefined;
    this.#size -= 1;
  }
}
