import { inject } from "vitest";
import { NodeAgentPool } from "../../src/transport/socket-pool.ts";

/** `undefined` stands for the pool that `connect` uses. */
export const poolUnderTest = () => (inject("usesNodeAgent") ? NodeAgentPool : undefined);
