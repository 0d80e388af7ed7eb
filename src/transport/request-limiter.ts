import { Fifo, TokenBucket, type Clock, type Timer } from "../base/index.ts";
import type { Exchange } from "./exchange.ts";
import { FairQueue, type Flow } from "./flow.ts";
import type { Lane } from "./transport.ts";

/** At most `burst` requests at once, and `qps` a second over time. */
export interface RateLimit {
  readonly qps: number;
  readonly burst: number;
}

interface Options {
  readonly clock: Clock;
  readonly rateLimit?: RateLimit | undefined;
  /** Whether a shared request could start without a new connection. */
  readonly hasIdleSocket: () => boolean;
}

type Limited = Pick<Exchange, "start" | "startTimeout" | "response" | "isOver">;
type WaitingLane = "shared" | "dedicated";

const maxSharedRequests = 64;
/** A flow that has no request in flight may go beyond the limit above, up to this one. */
const maxWithReserve = 128;
const maxDials = 4;
/**
 * A dial that takes longer gives up its place, so that a few dead ones do not hold up the rest.
 * It is far more than a busy server takes: otherwise the queue there would grow just when it is slow.
 */
const dialPlaceMs = 5_000;

/**
 * Decides when a request may start. New connections are made a few at a time: hundreds of TLS
 * handshakes at once would queue at the server, ahead of the one that an urgent request needs.
 */
export class RequestLimiter {
  readonly #options: Options;
  readonly #shared = new FairQueue<{ exchange: Limited; flow: Flow }>();
  readonly #dedicated = new Fifo<Limited>();
  readonly #dials = { shared: 0, dedicated: 0 };
  readonly #tokens: TokenBucket | undefined;
  #inFlight = 0;
  #isStarting = false;
  #refill: Timer | undefined;
  /** Requests that have not ended. The timer of the rate limit must not outlive the last. */
  #unfinished = 0;

  constructor(options: Options) {
    const { clock, rateLimit } = options;
    this.#options = options;
    this.#tokens =
      rateLimit &&
      new TokenBucket({ burst: rateLimit.burst, refillMs: 1_000 / rateLimit.qps }, clock.now());
  }

  /** A shared request's timeout covers its wait here. A dedicated one may wait for any time. */
  start(exchange: Limited, { lane, flow }: { lane: Lane; flow: Flow }): void {
    if (lane === "urgent" || lane === "probe") return void exchange.start();
    if (lane === "dedicated") this.#dedicated.push(exchange);
    else {
      exchange.startTimeout();
      this.#shared.push(flow, { exchange, flow });
      if (this.#tokens !== undefined) this.#keepRefillUntilEnd(exchange);
    }
    this.#startWaiting();
  }

  /** A loop, and no recursion: thousands in a row may have ended while they waited. */
  #startWaiting(): void {
    if (this.#isStarting) return;
    this.#isStarting = true;
    while (this.#startShared() || this.#startDedicated());
    this.#isStarting = false;
  }

  #startDedicated(): boolean {
    const exchange = this.#dials.dedicated < maxDials ? this.#dedicated.shift() : undefined;
    if (exchange !== undefined) this.#connect(exchange, "dedicated");
    return exchange !== undefined;
  }

  #startShared(): boolean {
    if (this.#shared.isEmpty || this.#inFlight >= maxWithReserve) return false;
    if (this.#dials.shared >= maxDials && !this.#options.hasIdleSocket()) return false;
    if (!this.#takeToken()) return false;
    const next = this.#shared.shift(
      (flow) => this.#inFlight < maxSharedRequests || flow.inFlight === 0,
    );
    if (next === undefined || next.exchange.isOver) {
      this.#tokens?.giveBack();
      return next !== undefined;
    }
    const { exchange, flow } = next;
    const count = (change: number): void => {
      this.#inFlight += change;
      flow.inFlight += change;
    };
    const onEnd = (): void => {
      count(-1);
      this.#startWaiting();
    };
    count(1);
    exchange.response.then(onEnd, onEnd);
    this.#connect(exchange, "shared");
    return true;
  }

  #takeToken(): boolean {
    const { clock } = this.#options;
    if (this.#tokens === undefined || this.#tokens.take(clock.now())) return true;
    this.#refill ??= clock.after(this.#tokens.msUntilNext, () => {
      this.#refill = undefined;
      this.#startWaiting();
    });
    return false;
  }

  #keepRefillUntilEnd(exchange: Limited): void {
    const onEnd = (): void => {
      if (--this.#unfinished > 0) return;
      while (this.#shared.shift(() => true));
      this.#refill?.cancel();
      this.#refill = undefined;
    };
    this.#unfinished += 1;
    exchange.response.then(onEnd, onEnd);
  }

  #connect(exchange: Limited, lane: WaitingLane): void {
    let timer: Timer | undefined;
    const leave = (): void => {
      if (timer === undefined) return;
      timer.cancel();
      timer = undefined;
      this.#dials[lane] -= 1;
      this.#startWaiting();
    };
    if (!exchange.start(leave)) return;
    this.#dials[lane] += 1;
    timer = this.#options.clock.after(dialPlaceMs, leave);
  }
}
