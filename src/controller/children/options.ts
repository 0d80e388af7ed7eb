import type { RecentMap } from "../../base/index.ts";
import type { ApiClient } from "../../client/index.ts";
import type { Kind, KubeObject } from "../../resource/index.ts";
import type { RunNote } from "../history/run-log.ts";
import type { KeyRecord } from "../keys/key-record.ts";
import type { Read } from "../keys/tracker.ts";
import type { Reads } from "../run/reads.ts";
import type { Claimant } from "./ownership.ts";

/** What one run has for its work on children. */
export interface ChildrenOptions {
  /** The owner's kind. */
  readonly kind: Kind;
  readonly owner: KubeObject;
  readonly fieldManager: string;
  /** The key of this field manager's annotation on a child. */
  readonly annotation: string;
  /** The install's. */
  readonly labels: Readonly<Record<string, string>>;
  readonly client: ApiClient;
  readonly reads: Reads;
  readonly record: KeyRecord;
  readonly note: RunNote;
  /** The field sets of the controller's recent applies, so that children with equal ones share them. */
  readonly fieldSets: RecentMap<string, string>;
  readonly track: (read: Read) => void;
  /** Logs a warning, and records it as an Event on the owner. */
  readonly report: (warning: { reason: string; message: string }) => void;
}

export function claimantFor(kind: Kind, options: ChildrenOptions): Claimant {
  const { owner, fieldManager, annotation, reads } = options;
  return { owner, fieldManager, annotation, isByLabel: reads.linkTo(kind).isByLabel };
}
