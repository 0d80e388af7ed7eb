import type { MonitorUpdate } from "../../monitor/index.ts";
import type { Binding } from "../config/bindings.ts";
import type { Hook } from "../config/discover.ts";
import type { AnyBinding } from "../config/hook-config.ts";

/** One reason to run a hook. It becomes a binding context anew for each attempt. */
export type RunCause =
  | { readonly type: "onStartup"; readonly binding?: undefined }
  | { readonly type: "schedule"; readonly binding: AnyBinding }
  | { readonly type: "synchronization"; readonly binding: Binding }
  | {
      readonly type: "event";
      readonly binding: Binding;
      readonly update: MonitorUpdate;
      readonly bytes: number;
    };

/** What a queue must know of a hook. */
export interface QueuedHook extends Pick<Hook, "isV0"> {
  /** It gets one binding context in each run, so its tasks are never combined, and whoever adds them bounds them. */
  readonly takesOneContext?: boolean;
}

export interface HookTask {
  readonly hook: QueuedHook;
  causes: RunCause[];
  readonly queuedAt: number;
  /** A task that may fail never takes in the causes of one that may not, as they would be lost with it. */
  readonly allowFailure: boolean;
  failures: number;
  /** The bindings whose events wait until this task has succeeded. */
  unlocks: Binding[];
}

/** Work of our own that has its place in a queue, and may put tasks in that place. */
export type OwnStep = () => Promise<readonly (HookTask | OwnStep)[]>;

const mergeFromTasks = 100;
export const maxWaiting = { causes: 10_000, bytes: 64 * 1024 * 1024 };

export function taskOf(hook: QueuedHook, cause: RunCause, queuedAt: number): HookTask {
  return {
    hook,
    causes: [cause],
    queuedAt,
    allowFailure: cause.binding?.allowFailure ?? false,
    failures: 0,
    unlocks: cause.type === "synchronization" ? [cause.binding] : [],
  };
}

function groupOfCause(cause: RunCause | undefined): string | undefined {
  return cause?.binding?.group;
}

/** A serial queue of shell-operator's, with its rules for combining tasks. It runs nothing itself. */
export class TaskQueue {
  #items: (HookTask | OwnStep)[] = [];
  /** The head is being run, so nothing may be merged into it. */
  #isHeadTaken = false;

  get length(): number {
    return this.#items.length;
  }

  push(item: HookTask | OwnStep): void {
    this.#items.push(item);
    if (typeof item === "function" || item.hook.takesOneContext) return;
    const waiting = this.#waiting().filter(
      ({ hook, causes, allowFailure }) =>
        hook === item.hook && allowFailure === item.allowFailure && causes[0]!.type !== "onStartup",
    );
    const [cause] = item.causes;
    if (item.hook.isV0) {
      // Such a hook knows no Synchronization, so its oldest event has to go.
      if (waiting.length > maxWaiting.causes)
        this.#items.splice(this.#items.indexOf(waiting[0]!), 1);
    } else if (waiting.length >= mergeFromTasks) this.#merge(waiting);
    else if (cause!.type === "event" && cause!.bytes > maxWaiting.bytes / 1_000)
      this.#bound(item.hook);
  }

  /** The head, with the tasks that it absorbs. Call `finish` or `fail` next. */
  take(): HookTask | OwnStep | undefined {
    const [head] = this.#items;
    this.#isHeadTaken = head !== undefined;
    if (head === undefined || typeof head === "function") return head;

    const [first] = head.causes;
    if (
      head.hook.isV0 ||
      head.hook.takesOneContext ||
      first!.type === "onStartup" ||
      (first!.type === "synchronization" && head.causes.length === 1 && !groupOfCause(first))
    )
      return head;
    const end = this.#items.findIndex(
      (item) =>
        typeof item === "function" ||
        item.hook !== head.hook ||
        (head.allowFailure && !item.allowFailure),
    );
    const absorbed = this.#items.splice(1, (end < 0 ? this.#items.length : end) - 1) as HookTask[];
    const causes = [head, ...absorbed].flatMap((task) => task.causes);
    head.causes = causes.filter(
      (cause, index) =>
        !groupOfCause(cause) || groupOfCause(cause) !== groupOfCause(causes[index + 1]),
    );
    head.unlocks.push(...absorbed.flatMap(({ unlocks }) => unlocks));
    return head;
  }

  /** Leaves the taken head with its first causes. The others become the next task. */
  splitHead(count: number): void {
    const head = this.#items[0] as HookTask;
    const causes = head.causes.splice(count);
    if (causes.length === 0) return;
    const isLater = (binding: Binding): boolean =>
      causes.some((cause) =>
        binding.group === undefined
          ? cause.type === "synchronization" && cause.binding === binding
          : groupOfCause(cause) === binding.group,
      );
    const unlocks = head.unlocks.filter(isLater);
    head.unlocks = head.unlocks.filter((binding) => !unlocks.includes(binding));
    this.#items.splice(1, 0, { ...head, causes, unlocks, failures: 0 });
  }

  finish(inItsPlace: readonly (HookTask | OwnStep)[] = []): void {
    this.#items.splice(0, 1, ...inItsPlace);
    this.#isHeadTaken = false;
  }

  /** The head stays, and is taken again. */
  fail(): void {
    this.#isHeadTaken = false;
    const [head] = this.#items;
    if (typeof head === "object" && !head.hook.isV0 && !head.hook.takesOneContext)
      this.#bound(head.hook);
  }

  #waiting(): HookTask[] {
    return this.#items
      .slice(Number(this.#isHeadTaken))
      .filter((item) => typeof item !== "function");
  }

  #merge([first, ...others]: readonly HookTask[]): void {
    const causes = [first!, ...others].flatMap((task) => task.causes);
    const groups = new Map(
      causes.filter(groupOfCause).map((cause) => [groupOfCause(cause), cause]),
    );
    first!.causes = [...causes.filter((cause) => !groupOfCause(cause)), ...groups.values()];
    first!.unlocks.push(...others.flatMap(({ unlocks }) => unlocks));
    const merged = new Set<unknown>(others);
    this.#items = this.#items.filter((item) => !merged.has(item));
    this.#bound(first!.hook);
  }

  /** Beyond the bounds, one Synchronization takes the place of a binding's events, and one tick that of a schedule's. */
  #bound(hook: QueuedHook): void {
    const tasks = this.#waiting().filter((task) => task.hook === hook);
    const all = tasks.flatMap(({ causes }) => causes);
    const bytes = all.reduce((sum, cause) => sum + (cause.type === "event" ? cause.bytes : 0), 0);
    if (all.length <= maxWaiting.causes && bytes <= maxWaiting.bytes) return;

    const seen = new Set<unknown>();
    for (const task of tasks) {
      task.causes = task.causes.flatMap((cause): RunCause[] => {
        if (seen.has(cause.binding)) return [];
        seen.add(cause.binding);
        return [
          cause.type === "event" ? { type: "synchronization", binding: cause.binding } : cause,
        ];
      });
    }
    const emptied = tasks.filter(({ causes }) => causes.length === 0);
    tasks[0]!.unlocks.push(...emptied.flatMap(({ unlocks }) => unlocks));
    this.#items = this.#items.filter(
      (item) => typeof item === "function" || item.causes.length > 0,
    );
  }
}
