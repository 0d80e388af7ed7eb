export { Candidate, leaseAccess } from "./candidate.ts";
export { leaseSpec } from "./lease-lock.ts";
export { runAsLeader } from "./run-as-leader.ts";
export {
  electionOptionNames,
  electionSettings,
  type ElectionOptions,
  type ElectionSettings,
} from "./settings.ts";
export { LeadershipLostError, Term } from "./term.ts";
