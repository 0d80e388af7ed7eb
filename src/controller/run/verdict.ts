// What the status says of a run under `manageReady`.
import { isInstance } from "../../base/index.ts";
import { TerminalError } from "../../resource/index.ts";
import { describeFailure } from "../errors.ts";

export interface Verdict {
  readonly isReady: boolean;
  /** Only a change of the object can help. */
  readonly isStalled: boolean;
  readonly reason: string;
  readonly message?: string;
}

export const reconciled: Verdict = { isReady: true, isStalled: false, reason: "Reconciled" };

export function cleaningUp(waitingFor: string | undefined): Verdict {
  const message = waitingFor
    ? `Deletion is held. It waits for ${waitingFor}`
    : "Deletion is held until the clean-up has finished";
  return { isReady: false, isStalled: false, reason: "Deleting", message };
}

export function failed(error: unknown, { isDeleting }: { isDeleting: boolean }): Verdict {
  const { reason, message } = describeFailure(error);
  const verdict = { isReady: false, isStalled: isInstance(error, TerminalError), reason, message };
  if (!isDeleting) return verdict;
  return {
    ...verdict,
    reason: reason === "ReconcileFailed" ? "CleanUpFailed" : reason,
    message: `Deletion is held, as the clean-up has failed. ${message}`,
  };
}
