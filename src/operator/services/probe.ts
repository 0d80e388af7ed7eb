import { messageOf, retry, unlessStopped } from "../../base/index.ts";
import { probe, untilUnreachable } from "../../cluster/index.ts";
import { inBackground } from "../../lifecycle/index.ts";
import type { OperatorService } from "../service.ts";

/** Notices that the API server has gone silent. A probe without a response also ends the watches, which then report it. */
export const probeService: OperatorService = {
  stage: "servers",
  create: (host) =>
    inBackground(host, async (signal) => {
      const { cluster, logger } = host;
      const { clock, closed } = cluster;
      for (;;) {
        const error = await untilUnreachable(cluster, signal);
        if (signal.aborted || closed.aborted) return;
        logger.warn(`The API server cannot be reached. ${messageOf(error)}`);
        await retry(() => probe(cluster, signal), { clock, signal, delayAfter: () => 2_000 }).catch(
          unlessStopped(signal),
        );
        if (!signal.aborted) logger.info("The API server responds again");
      }
    }),
};
