export { Candidate, leaseAccess } from "./candidate.ts";
export { LeaseDriver, type AttemptOptions } from "./driver.ts";
export { LeaderLease, type Peers } from "./leader-lease.ts";
export type { Outcome, RequestLine, SentRequest, Timing } from "./protocol.ts";
export { runAsLeader, type Leadership, type RunAsLeaderOptions } from "./run-as-leader.ts";
export {
  electionOptionNames,
  electionSettings,
  type ElectionOptions,
  type ElectionSettings,
} from "./settings.ts";
export { LeadershipLostError, Term } from "./term.ts";
