import type { Clock, Timer } from "../base/index.ts";
import type { Exchange } from "./exchange.ts";
import { Gate } from "./gate.ts";
import type { Lane } from "./socket-pools.ts";

const maxSharedRequests = 64;
const maxDials = 4;
/**
 * A dial that takes longer gives up its place, so that a few dead ones do not hold up the rest.
 * It is far more than a busy server takes: otherwise the queue there would grow just when it is slow.
 */
const dialPlaceMs = 5_000;

/**
 * Decides when a request may start. New connections are made a few at a time: hundreds of TLS
 * handshakes at once would queue at the server, ahead of the one that a Lease renewal needs.
 */
export class Admission {
  readonly #clock: Clock;
  readonly #requests = new Gate(maxSharedRequests);
  readonly #dials = { shared: new Gate(maxDials), watch: new Gate(maxDials) };

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** A request's timeout covers its wait. That of a watch does not, as nobody awaits a watch. */
  start(exchange: Exchange, lane: Lane): void {
    if (lane === "urgent") exchange.start();
    else if (lane === "watch") this.#dial(exchange, this.#dials.watch);
    else {
      const { leave } = this.#requests;
      exchange.startTimeout();
      this.#requests.enter(() => {
        exchange.answer.then(leave, leave);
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
