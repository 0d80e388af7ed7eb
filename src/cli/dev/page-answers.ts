import { messageOf, systemClock } from "../../base/index.ts";
import { loadPageCode, type PageQuery, type PageReply } from "../../diagnostics/index.ts";
import { internalsOf, type Inspection, type Operator } from "../../operator/index.ts";
import { tell, type Question } from "./messages.ts";

/** Until then the page keeps what it showed before the reload. Afterwards it says what holds up the start. */
const usualStartMs = 3_000;

type Replier = (query: PageQuery) => Promise<PageReply | undefined>;

/** In the operator's process: answers the queries that `keelson dev` passes on. */
export class PageAnswers {
  #reply: Replier = async () => undefined;

  /** It listens at once, so that the page hears of a reload while the operator is being loaded. */
  listen(): void {
    process.on("message", ({ id, query }: Question) => {
      void this.#reply(query)
        .catch((error: unknown) => ({
          outage: { title: "The operator cannot answer", error: messageOf(error) },
        }))
        .then((reply) => tell({ type: "answer", id, reply }));
    });
  }

  /** Call before the operator runs. */
  async follow(operator: Operator): Promise<void> {
    const { PageReporter } = await loadPageCode();
    const inspect = (): Inspection => operator.inspect();
    const patientUntil = systemClock.now() + usualStartMs;
    let reporter: InstanceType<typeof PageReporter> | undefined;
    internalsOf(operator).keepDetails();
    this.#reply = async (query) => {
      const shared = internalsOf(operator).running?.shared;
      const isEarly = inspect().phase === "starting" && systemClock.now() < patientUntil;
      if (shared === undefined || isEarly) return undefined;
      reporter ??= new PageReporter({ ...shared, name: operator.name, inspect });
      return { state: await reporter.report(query) };
    };
  }
}
