import type { OperatorService } from "../service.ts";

const flushMs = 5_000;

/** The Event pipeline starts by itself. This flushes it, and closes it unless it is the user's own. */
export const eventsService: OperatorService = {
  stage: "servers",
  create: ({ events, options }) => ({
    async stop() {
      await (options.events
        ? events.flush({ timeoutMs: flushMs })
        : events.close({ timeoutMs: flushMs }));
    },
    inspect: () => ({ events: events.stats() }),
  }),
};
