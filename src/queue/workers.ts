/** A number of workers that several queues share. Those that wait get one each, in turn. */
export class Workers {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Calls back, perhaps at once, when a worker is the caller's. A callback that waits already keeps its place. */
  request(onGranted: () => void): void {
    this.#waiting.add(onGranted);
    this.#grant();
  }

  release(): void {
    this.#free += 1;
    this.#grant();
  }

  #grant(): void {
    for (const onGranted of this.#waiting) {
      if (this.#free === 0) return;
      this.#waiting.delete(onGranted);
      this.#free -= 1;
      onGranted();
    }
  }
}
