import {
  callAll,
  deferred,
  ignore,
  isTurnSpent,
  laterTurn,
  settlesWithin,
  type Clock,
  type Logger,
} from "../base/index.ts";
import { compareEntries, selectionOf, type Change, type Query, type View } from "../cache/index.ts";
import { classOf } from "../client/index.ts";
import { clusterFor, ownClusterId, type Cluster, type ConnectOptions } from "../cluster/index.ts";
import type { EventRecorder } from "../events/index.ts";
import { Secret } from "../kinds/index.ts";
import { Registry } from "../lifecycle/index.ts";
import { Workers, WorkQueue } from "../queue/index.ts";
import type { Fleet } from "../reads/index.ts";
import { RetryableError } from "../resource/index.ts";
import { declarationOf } from "./declare.ts";
import { Member, type MemberHost } from "./member.ts";
import { configOfSecret } from "./secret.ts";

interface Options extends Pick<ConnectOptions, "userAgent" | "rateLimit"> {
  /** The operator's own. */
  readonly cluster: Cluster;
  readonly namespaces: readonly string[] | undefined;
  readonly logger: Logger;
  readonly recorder: EventRecorder;
  /** Whether this replica is the one to record Events on the Secrets. */
  readonly isLeader: () => boolean;
}

/** Thousands of TLS handshakes at once would run into their own timeouts. */
const attemptsAtATime = 16;
/** An attempt that takes longer makes room, so that dead clusters hold up no others. */
const turnMs = 250;

/** The clusters of one `operator.clusters`, while the operator runs. */
export class LiveFleet {
  readonly fleet: Fleet;
  readonly view: View;
  readonly members = new Map<string, Member>();
  /** Told of each change of a Secret, once `members` shows it. */
  readonly listeners = new Registry<(change: Change) => void>();
  /** Told of each request to a member. */
  readonly observers = new Registry<
    (request: { member: Member; method: string; code: number }) => void
  >();
  readonly #options: Options;
  readonly #memberHost: MemberHost;
  readonly #clock: Clock;
  readonly #checks: WorkQueue<Member>;
  readonly #turns = new Workers(attemptsAtATime);
  readonly #tried = deferred();
  #isLoaded = false;
  #hubId: Promise<string> | undefined;

  constructor(fleet: Fleet, options: Options) {
    const { cluster, logger } = options;
    const { filter } = declarationOf(fleet);
    this.fleet = fleet;
    this.#options = options;
    this.#clock = cluster.clock;
    this.#memberHost = this.#hostForMembers();
    const work = async (member: Member): Promise<undefined> => {
      member.check();
    };
    this.#checks = new WorkQueue({ clock: cluster.clock, concurrency: 8, work, onError: ignore });
    const selection = selectionOf(Secret, {
      ...filter,
      namespaces: filter.namespaces ?? options.namespaces,
    });
    const listener = {
      onChange: (change: Change) => this.#follow(change),
      onState: () => this.#onState(),
    };
    this.view = cluster.view(selection, { logger, listener });
  }

  /** Whether a member's state is about to change. */
  get isBusy(): boolean {
    return (
      this.#checks.size > 0 ||
      [...this.members.values()].some(
        ({ state, attempts }) => state === "connecting" || attempts > 0,
      )
    );
  }

  /** Resolves when the Secrets have been listed, or that has failed once. */
  start(): Promise<void> {
    this.view.start();
    return this.#tried.promise;
  }

  async stop(): Promise<void> {
    this.view.stop();
    for (const member of this.members.values()) member.remove();
    this.members.clear();
    await this.#checks.stop();
  }

  /** Until then a cluster would seem to have been removed. */
  assertLoaded(): void {
    if (this.#isLoaded) return;
    const why = this.view.problem ? ` (${classOf(this.view.problem.error)})` : "";
    throw new RetryableError(`The Secrets of the clusters have not been listed${why}`, {
      reason: "ClustersUnknown",
      retryAfterMs: 2_000,
    });
  }

  /** Sorted by name. */
  select(query: Query): Member[] {
    this.assertLoaded();
    return this.view
      .find(query)
      .toSorted(compareEntries)
      .flatMap(({ key }) => this.members.get(key) ?? []);
  }

  /** The ID of the operator's own cluster. */
  hubId(): Promise<string> {
    this.#hubId ??= ownClusterId(this.#options.cluster.client).catch((error: unknown) => {
      this.#hubId = undefined;
      throw error;
    });
    return this.#hubId;
  }

  #onState(): void {
    const { isSynced, problem } = this.view;
    if (isSynced && !this.#isLoaded) {
      this.#isLoaded = true;
      for (const current of this.view.watched())
        this.#follow({ previous: undefined, current, origin: "scope" });
    }
    if (isSynced || problem) this.#tried.resolve();
  }

  #follow(change: Change): void {
    const { key } = (change.current ?? change.previous)!;
    const known = this.members.get(key);
    if (change.current === undefined) {
      this.members.delete(key);
      known?.remove();
    } else {
      const member = known ?? new Member(change.current, this.#memberHost);
      member.update(change.current);
      this.members.set(key, member);
      this.#checks.add(member, { priority: change.origin === "scope" ? "low" : "high" });
    }
    callAll(this.listeners.all())(change);
  }

  #hostForMembers(): MemberHost {
    const { logger, recorder, isLeader, userAgent, rateLimit } = this.#options;
    const { allowExec, maxCacheBytes } = declarationOf(this.fleet);
    const clock = this.#clock;
    const { env } = process;
    return {
      clock,
      logger,
      load(data, { secret }) {
        const commands = allowExec?.namespaces.includes(secret.namespace!)
          ? allowExec.commands
          : [];
        return configOfSecret(data, { commands, env, clock });
      },
      open: (config, member) => {
        const settings = {
          env,
          clock,
          userAgent,
          rateLimit,
          maxCacheBytes,
          maxRetryAfterMs: 30_000,
        };
        const cluster = clusterFor(config, {
          ...settings,
          logger: logger.child({ cluster: member.name }),
        });
        cluster.connection.observers.add((request) =>
          callAll(this.observers.all())({ member, ...request }),
        );
        return cluster;
      },
      inTurn: (attempt) => this.#inTurn(attempt),
      report({ name, secret }, warning) {
        logger.warn({ cluster: name }, warning.message);
        const { apiVersion, kind, metadata } = secret.read();
        if (isLeader())
          recorder.about({ apiVersion, kind, metadata }).record({ type: "Warning", ...warning });
      },
    };
  }

  async #inTurn<T>(attempt: () => Promise<T>): Promise<T> {
    await new Promise<void>((resolve) => this.#turns.request(resolve));
    if (isTurnSpent()) await laterTurn();
    const outcome = attempt();
    await settlesWithin(outcome, { timeoutMs: turnMs, clock: this.#clock });
    this.#turns.release();
    return outcome;
  }
}
