import type { ApiClient } from "../client/index.ts";
import type { Cluster } from "../cluster/index.ts";
import type { SourceSet } from "./source-set.ts";

/** Where reads and writes go. Whatever works on one knows nothing of who has made it. */
export interface Target {
  readonly cluster: Cluster;
  /** It has the signals, guards and field manager of the work that it is for. */
  readonly client: ApiClient;
  readonly sources: SourceSet;
}
