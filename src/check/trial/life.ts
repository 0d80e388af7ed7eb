import { rmSync } from "node:fs";
import { ignore, messageOf, sleep, systemClock } from "../../base/index.ts";
import {
  awaitAdmission,
  startFaultProxy,
  type FaultProxy,
  type ProxiedRequest,
  type Tap,
} from "../../testing/index.ts";
import type { OperatorUnderTest, Rest } from "../operators/operator-under-test.ts";
import { Stuck, type CheckSetup } from "./setup.ts";

/** controller-runtime looks at its caches every 100 ms before it starts its workers. */
const foreignQuietMs = 250;
/** A program that polls the server is never silent, so requests that change nothing count only this long. */
const maxChatterMs = 2_000;
const firstRequestMs = 180_000;

/** One process of the operator, behind a proxy of its own. */
export class Life {
  readonly proxy: FaultProxy;
  readonly #setup: CheckSetup;
  readonly #operator: OperatorUnderTest;
  readonly #lastAt: { request: number; change: number };

  static async create(setup: CheckSetup, tap: Omit<Tap, "onData" | "onRequest">): Promise<Life> {
    const { servers, upstream, token, description, used } = setup;
    const lastAt = { request: 0, change: 0 };
    const proxy = await startFaultProxy({
      ...upstream,
      // Some clients of other languages refuse a server without TLS.
      plainToken: description.isForeign ? undefined : token,
      writeKubeconfig: (server) => servers.writeKubeconfig({ server, token }),
      tap: {
        ...tap,
        onRequest(request, body) {
          if (!isElection(request)) lastAt.request = systemClock.now();
          setup.onRequest(request, body);
        },
        onData(request) {
          if (request.verb === "watch" && !isElection(request)) lastAt.request = systemClock.now();
        },
      },
    });
    used.lives += 1;
    return new Life(setup, { proxy, operator: await setup.newOperator(), lastAt });
  }

  private constructor(
    setup: CheckSetup,
    parts: { proxy: FaultProxy; operator: OperatorUnderTest; lastAt: Life["lastAt"] },
  ) {
    this.#setup = setup;
    this.proxy = parts.proxy;
    this.#operator = parts.operator;
    this.#lastAt = parts.lastAt;
  }

  get lastAt(): { request: number; change: number } {
    return this.#lastAt;
  }

  async start(aheadMs: number): Promise<void> {
    const { description, client } = this.#setup;
    await this.#operator.start({ kubeconfig: this.proxy.kubeconfigPath, aheadMs }).catch(asStuck);
    if (description.hasAdmission) await awaitAdmission(client);
    if (description.isForeign) await this.#awaitFirstRead();
  }

  async settle(changed: readonly string[]): Promise<Rest> {
    if (this.#setup.description.isForeign) await this.#awaitSilence();
    return this.#operator.settle(changed).catch(asStuck);
  }

  /** Gives the same rest, with the places of its errors. */
  async located(rest: Rest): Promise<Rest> {
    const failing =
      rest.failing.length > 0 ? await this.#operator.locateFailures().catch(asStuck) : [];
    return failing.length > 0 ? { ...rest, failing } : rest;
  }

  hurry(aheadMs: number): Promise<void> {
    return this.#operator.hurry(aheadMs).catch(asStuck);
  }

  async kill(): Promise<void> {
    await Promise.all([this.#operator.kill().catch(ignore), this.proxy.stop()]);
    rmSync(this.proxy.kubeconfigPath, { force: true });
  }

  async #awaitFirstRead(): Promise<void> {
    const deadline = systemClock.now() + firstRequestMs;
    const isRead = (request: ProxiedRequest): boolean =>
      (request.verb === "list" || request.verb === "watch") && !isElection(request);
    while (this.proxy.requests(isRead).length === 0) {
      this.#setup.signal?.throwIfAborted();
      // Before its first read, an end is a mistake in the command and not a finding.
      await this.#operator.settle([]);
      if (systemClock.now() > deadline) {
        throw new Error(
          "The program has listed nothing within 3 minutes. It must take its cluster from KUBECONFIG, or from an argument with {kubeconfig}",
        );
      }
      await this.#pause();
    }
    this.#lastAt.change = systemClock.now();
  }

  async #awaitSilence(): Promise<void> {
    const isBusy = (): boolean => {
      const { request, change } = this.#lastAt;
      const lastAt = Math.max(change, Math.min(request, change + maxChatterMs));
      const isWriting =
        this.proxy.open(({ verb }) => verb !== "watch" && verb !== "list").length > 0;
      const sinceMs = systemClock.now() - lastAt;
      return sinceMs < foreignQuietMs || (isWriting && sinceMs < maxChatterMs);
    };
    while (isBusy()) await this.#pause();
  }

  async #pause(): Promise<void> {
    await sleep(20, { clock: systemClock });
    this.#setup.used.waitedMs += 20;
  }
}

function isElection({ resource }: ProxiedRequest): boolean {
  return resource === "leases";
}

function asStuck(error: unknown): never {
  throw new Stuck(messageOf(error), { type: "ended", key: "ended" });
}
