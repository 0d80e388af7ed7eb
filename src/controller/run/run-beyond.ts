import type { Externals } from "../../external/index.ts";
import type { ClustersOptions, FleetRun } from "../../fleet/index.ts";
import type { Fleet, KindSource } from "../../reads/index.ts";
import type { Context, RemoteCluster } from "../context.ts";
import type { ExternalsOptions } from "./run-externals.ts";
import type { RunHost } from "./run-input.ts";

interface Options extends ExternalsOptions {
  readonly run: { readonly events: Context["events"] };
}

/**
 * A run's reach into other systems and other clusters. Most operators have neither, so each is made,
 * and its code loaded, at first use. Whoever asks first is served first.
 */
export class RunBeyond {
  /** These two are set once they have been made. */
  externals: Externals | undefined;
  fleets: FleetRun | undefined;
  readonly #host: RunHost;
  readonly #options: Options;
  #loadingExternals: Promise<Externals> | undefined;

  constructor(host: RunHost, options: Options) {
    this.#host = host;
    this.#options = options;
  }

  loadExternals(): Promise<Externals> {
    this.#loadingExternals ??= import("./run-externals.ts").then(({ externalsOf }) => {
      this.externals = externalsOf(this.#host, this.#options);
      return this.externals;
    });
    return this.#loadingExternals;
  }

  /** Also waits for a call that was not awaited, and still waits for the code. */
  async finishExternals(): Promise<void> {
    await (await this.#loadingExternals)?.finish();
  }

  async loadFleets(): Promise<FleetRun> {
    const { fleetRunOf } = await import("./run-clusters.ts");
    const { input, children: home, run } = this.#options;
    this.fleets ??= fleetRunOf(this.#host, { input, home, run });
    return this.fleets;
  }

  async clusters(
    fleet: Fleet,
    options: ClustersOptions | undefined,
  ): Promise<RemoteCluster<KindSource, KindSource>[]> {
    const { remoteCluster } = await import("./run-clusters.ts");
    const fleets = await this.loadFleets();
    return (await fleets.select(fleet, options)).map((visit) => remoteCluster(visit, fleets));
  }
}
