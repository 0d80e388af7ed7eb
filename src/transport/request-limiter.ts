import type { Clock, Timer } from "../base/index.ts";
import type { Exchange } from "./exchange.ts";
import { Gate } from "./gate.ts";
import type { Lane } from "./transport.ts";

const maxSharedRequests = 64;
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
  readonly #clock: Clock;
  readonly #requests = new Gate(maxSharedRequests);
  readonly #dials = { shared: new Gate(maxDials), dedicated: new Gate(maxDials) };

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A shared request's timeout covers its wait here. A dedicated one may wait for any time. */
  start(exchange: Exchange, lane: Lane): void {
    if (lane === "urgent") exchange.start();
    else if (lane === "dedicated") this.#dial(exchange, this.#dials.dedicated);
    else {
      const { leave } = this.#requests;
      exchange.startTimeout();
      this.#requests.enter(() => {
        exchange.response.then(leave, leave);
        this.#dial(exchange, this.#dials.shared);
      });
    }
  }

  #dial(exchange: Exchange, gate: Gate): void {
    gate.enter(() => {
      let timer: Timer | undefined;
      const leave = (): void => {
        if (timer === undefined) return;
        timer.cancel();
        timer = undefined;
        gate.leave();
      };
      if (exchange.start(leave)) timer = this.#clock.after(dialPlaceMs, leave);
      else gate.leave();
    });
  }
}
