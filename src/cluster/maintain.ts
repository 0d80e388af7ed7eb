import {
  aborted,
  backoffDelay,
  ignore,
  LogLimiter,
  messageOf,
  retryAfterOf,
  type Clock,
  type Logger,
} from "../base/index.ts";
import { parseFilter, selectionOf, type View } from "../cache/index.ts";
import { isApiError } from "../client/index.ts";
import { WorkQueue } from "../queue/index.ts";
import type { Kind, ObjectKey } from "../resource/index.ts";
import type { Cluster } from "./cluster.ts";

interface MaintainOptions {
  readonly cluster: Cluster;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Such as `The migration of shops`. */
  readonly what: string;
  /** A change of one of these runs the work again. */
  readonly followed: readonly (ObjectKey & { readonly kind: Kind })[];
  readonly signal: AbortSignal;
  readonly maxBackoffMs: number;
  /** Resolves to the delay after which it is to run again in any case. */
  readonly work: () => Promise<number | undefined>;
}

/** Work that keeps a few objects in order. It runs at once, after each change of them, and after a failure. */
export function maintain(options: MaintainOptions): { again(): void; done: Promise<void> } {
  const { cluster, clock, logger, what, signal, maxBackoffMs: maxMs } = options;
  const limiter = new LogLimiter(clock);
  let failures = 0;
  const work = async (): Promise<number | undefined> => {
    try {
      const delayMs = await options.work();
      failures = 0;
      return delayMs;
    } catch (error) {
      // A conflict only means that another replica was first.
      const isQuiet =
        signal.aborted || (isApiError(error, "Conflict", "AlreadyExists") && failures < 5);
      if (!isQuiet && limiter.allow(messageOf(error).slice(0, 100)))
        logger.warn(`${what} will be tried again. ${messageOf(error)}`);
      return Math.max(
        retryAfterOf(error),
        backoffDelay(++failures, { initialMs: 50, maxMs, jitter: 0.5, random: cluster.random }),
      );
    }
  };
  const queue = new WorkQueue<"work">({ clock, concurrency: 1, work, onError: ignore });
  const again = (): void => queue.add("work");
  const views = options.followed.map(({ kind, namespace, name }) => {
    const filter = parseFilter({
      names: [name],
      namespaces: namespace ? [namespace] : undefined,
      metadataOnly: true,
    });
    // A change may fall between the first run and the first list.
    let wasSynced = false;
    const onState = (): void => {
      if (view.isSynced && !wasSynced) again();
      wasSynced = view.isSynced;
    };
    const view: View = cluster.view(selectionOf(kind, filter), {
      logger,
      listener: { onChange: again, onState },
    });
    return view;
  });
  for (const view of views) view.start();
  again();

  const done = aborted(signal).then(() => {
    for (const view of views) view.stop();
    return queue.stop();
  });
  return { again, done };
}
