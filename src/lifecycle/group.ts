import { unlessAborted } from "../base/index.ts";
import { Lifetime, type Deadline } from "./lifetime.ts";
import { Member } from "./member.ts";
import { Registry } from "./registry.ts";
import {
  stages,
  type HealthCheck,
  type Group,
  type Probe,
  type RunningService,
  type Service,
  type Stage,
} from "./service.ts";

interface Options {
  /** Told of each failure in this group and in those below it. It decides what stops. */
  readonly onFailure: (error: unknown) => void;
  readonly parent?: { readonly lifetime: Lifetime; readonly onClosed: () => void };
}

/**
 * Services that start stage by stage and stop in reverse, and the groups below them. Services and
 * groups can come and go while it runs. It knows the stages, and no service by name.
 */
export class ServiceGroup<Shared extends Deadline, Report> implements Group<Shared, Report> {
  readonly #shared: Shared;
  readonly #options: Options;
  readonly #lifetime: Lifetime;
  readonly #members = new Registry<Member<Shared, Report>>();
  readonly #children = new Registry<ServiceGroup<Shared, Report>>();
  #stage: Stage | undefined;
  #drained: Promise<void> | undefined;
  #closed: Promise<void> | undefined;

  constructor(shared: Shared, options: Options) {
    this.#shared = shared;
    this.#options = options;
    this.#lifetime = new Lifetime(options.parent?.lifetime);
  }

  get stopping(): AbortSignal {
    return this.#lifetime.stopping;
  }

  /** Whether the stage has begun to start. */
  hasReached(stage: Stage): boolean {
    return this.#stage !== undefined && stages.indexOf(this.#stage) >= stages.indexOf(stage);
  }

  add(service: Service<Shared, Report>): () => Promise<void> {
    if (this.stopping.aborted) throw new Error("Nothing can be added once the stop has begun");
    const { onFailure } = this.#options;
    const options = { shared: this.#shared, group: this, parent: this.#lifetime, onFailure };
    const member = new Member(service, options);
    const forget = this.#members.add(member);
    if (this.hasReached(member.stage)) void member.start();
    return async () => {
      member.lifetime.beginStop();
      const stopping = member.stop({ isDrained: true, isRemoved: true });
      await member.lifetime.finish(stopping, this.#shared);
      forget();
    };
  }

  child(overrides: Partial<Shared> = {}): ServiceGroup<Shared, Report> {
    const child: ServiceGroup<Shared, Report> = new ServiceGroup(
      { ...this.#shared, ...overrides },
      {
        onFailure: this.#options.onFailure,
        parent: { lifetime: this.#lifetime, onClosed: () => forget() },
      },
    );
    const forget = this.#children.add(child);
    return child;
  }

  /** A stage's services are started in their order without waiting, and then all are awaited. */
  async start(): Promise<void> {
    for (const stage of stages) {
      if (this.stopping.aborted) return;
      this.#stage = stage;
      await Promise.all(this.#inStage(stage).map((member) => member.start()));
    }
  }

  /** Fires `stopping`, and leaves the rest to `stop`. */
  beginStop(): void {
    this.#lifetime.beginStop();
  }

  halt(reason: unknown): void {
    this.#lifetime.halt(reason);
  }

  drain(): Promise<void> {
    this.beginStop();
    this.#drained ??= this.#drain();
    return this.#drained;
  }

  async stop(): Promise<void> {
    await this.#close(await this.#lifetime.finish(this.drain(), this.#shared));
  }

  checks(probe: Probe): HealthCheck[] {
    return this.#running().flatMap((service) => service.checks?.(probe) ?? []);
  }

  inspect(): Report[] {
    return this.#running().flatMap((service) => (service.inspect ? [service.inspect()] : []));
  }

  #running(): RunningService<Report>[] {
    return [
      ...this.#members.all().map(({ running }) => running),
      ...this.#children.all().flatMap((child) => child.#running()),
    ];
  }

  #inStage(wanted: Stage): Member<Shared, Report>[] {
    return this.#members.all().filter(({ stage }) => stage === wanted);
  }

  get #isRemoved(): boolean {
    return this.#options.parent?.lifetime.stopping.aborted === false;
  }

  /** The replica's work ends last, as the rest may be using it. After a halt nothing waits for anything else. */
  async #drain(): Promise<void> {
    const stop = { isDrained: false, isRemoved: this.#isRemoved };
    const stopAll = (stage: Stage): Promise<unknown> =>
      Promise.all(this.#inStage(stage).map((member) => member.stop(stop)));
    const first = Promise.all([
      stopAll("leader"),
      ...this.#children.all().map((child) => child.drain()),
    ]);
    await unlessAborted(first, this.#lifetime.halted);
    await Promise.all([first, stopAll("replica")]);
  }

  /** The services that are not work stop one by one, the last to start first. */
  #close(isDrained: boolean): Promise<void> {
    const close = async (): Promise<void> => {
      const stop = { isDrained, isRemoved: this.#isRemoved };
      await Promise.all(this.#children.all().map((child) => child.#close(isDrained)));
      for (const stage of ["caches", "settings", "servers"] as const) {
        for (const member of this.#inStage(stage).toReversed()) await member.stop(stop);
      }
      this.#lifetime.detach();
      this.#options.parent?.onClosed();
    };
    this.#closed ??= close();
    return this.#closed;
  }
}
