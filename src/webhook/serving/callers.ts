import { messageOf, type Clock, type Logger } from "../../base/index.ts";
import { retryOnConflict, type Client } from "../../client/index.ts";
import { maintain, type Cluster } from "../../cluster/index.ts";
import type { AdmissionWebhook, Webhooks } from "../declarations.ts";
import type { Placement } from "../placement.ts";
import { privatePathsOf } from "../registration/objects.ts";
import { plainPathOf } from "../registration/path-policy.ts";
import { PrivatePaths } from "../registration/private-paths.ts";

interface Options {
  readonly placement: Placement;
  readonly cluster: Cluster;
  readonly client: Client;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly signal: AbortSignal;
  readonly warn: (message: string) => void;
}

/** Tells the API server's calls from anybody else's, by the private paths of both configurations. */
export class Callers {
  readonly byType = new Map<AdmissionWebhook["type"], PrivatePaths>();
  readonly #byPath = new Map<string, PrivatePaths>();
  readonly #maintenances = new Map<PrivatePaths, ReturnType<typeof maintain>>();
  readonly #options: Options;

  constructor(webhooks: Webhooks, options: Options) {
    this.#options = options;
    for (const type of ["mutate", "validate"] as const) {
      const paths = privatePathsOf(webhooks, { type, placement: options.placement });
      if (paths.length === 0) continue;
      const ofType = new PrivatePaths({ ...options, type, paths });
      this.byType.set(type, ofType);
      for (const path of paths) this.#byPath.set(path, ofType);
    }
  }

  /** A path that is never private needs no proof. */
  async isFromApiServer(path: string): Promise<boolean> {
    const plain = plainPathOf(path);
    return (await this.#byPath.get(plain)?.isCalled(path)) ?? path === plain;
  }

  /** The API server has given up on a call, and tells its user the URL. */
  noteAbandoned(plainPath: string): void {
    const paths = this.#byPath.get(plainPath);
    if (paths === undefined) return;
    paths.noteExposure();
    this.#maintenances.get(paths)?.again();
  }

  /** It must come before a new configuration gets its `caBundle`, by which it would look like one in use. */
  async prepare(): Promise<void> {
    const { placement, warn } = this.#options;
    if (placement.registersItself) return;
    for (const paths of this.byType.values()) {
      await retryOnConflict(() => paths.sync()).catch((error: unknown) =>
        warn(`The webhooks' paths are not private yet. ${messageOf(error)}`),
      );
    }
  }

  /** Resolves after the stop. A local server has one path for its whole life. */
  async maintain(): Promise<void> {
    if (this.#options.placement.isLocal) return;
    for (const paths of this.byType.values()) {
      const maintenance = maintain({
        ...this.#options,
        what: "The maintenance of the webhooks' private paths",
        followed: paths.followed,
        maxBackoffMs: 60_000,
        work: () => paths.sync(),
      });
      this.#maintenances.set(paths, maintenance);
    }
    await Promise.all([...this.#maintenances.values()].map(({ done }) => done));
  }
}
