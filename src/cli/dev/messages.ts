// What `keelson dev` and the operator's process say to each other.
import type { PageQuery, PageReply } from "../../diagnostics/index.ts";
import type { RunFlags } from "../commands/run.ts";

/** The process's one argument. */
export interface DevJob extends Pick<RunFlags, "logLevel" | "healthPort" | "metricsPort"> {
  readonly file: string;
  readonly samples: string;
  readonly isHooks: boolean;
  readonly debug: boolean;
  readonly hasPage: boolean;
  readonly webhookPort: number;
  /** The kubeconfigs of the further control planes. */
  readonly clusters: readonly string[];
  readonly applied?: readonly string[];
}

export interface Question {
  readonly id: number;
  readonly query: PageQuery;
}

export type Report =
  | { readonly type: "applied"; readonly file: string }
  /** A sample file was not applied. */
  | { readonly type: "refused"; readonly error: string }
  /** The process ends with this error, unless the operator has a handler for uncaught ones. */
  | { readonly type: "failed"; readonly error: string }
  /** There is no reply while the operator is starting. */
  | { readonly type: "answer"; readonly id: number; readonly reply: PageReply | undefined };

/** In the operator's process. */
export function tell(report: Report): void {
  if (process.connected) process.send?.(report);
}
