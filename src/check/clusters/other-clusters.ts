// The further control planes of an operator with `operator.clusters`. They and their proxies last for
// the whole check, as their addresses are in Secrets. A path names one by a prefix.
import { ignore, sleep, systemClock } from "../../base/index.ts";
import type { Client, RawRequest } from "../../client/index.ts";
import { identityNamespace } from "../../cluster/index.ts";
import { Namespace, Secret } from "../../kinds/index.ts";
import { matchesLabels, parseKey, type UnknownObject } from "../../resource/index.ts";
import {
  accessOf,
  installOperator,
  putClusterSecret,
  startControlPlane,
  startFaultProxy,
  type ControlPlane,
  type FaultProxy,
  type ProxiedRequest,
  type Tap,
} from "../../testing/index.ts";
import type { Description } from "../operators/operator-under-test.ts";

export interface OtherCluster {
  /** Its Secret's, without the namespace. */
  readonly name: string;
  readonly client: Client;
  readonly proxy: FaultProxy;
}

/** Who is told of the present life's requests. */
interface RemoteTap extends Pick<Tap, "onForbidden"> {
  onWrite(request: ProxiedRequest, cluster: string): ReturnType<Tap["onWrite"]>;
}

interface Options {
  readonly client: Client;
  readonly description: Description;
  readonly samples: readonly UnknownObject[];
  readonly signal: AbortSignal | undefined;
}

const maxClusters = 4;
/** The operator's longest pause between two attempts to connect. */
const reconnectMs = 11_000;

export function prefixOf(cluster: string | undefined): string {
  return cluster === undefined ? "" : `/clusters/${cluster}`;
}

export function clusterIn(path: string): string | undefined {
  return /^\/clusters\/([^/]+)/.exec(path)?.[1];
}

/** Such a sample gives a cluster its name and its labels. Its data is never used, as it could lead to a real one. */
export function isClusterSecret(
  { kind, metadata }: UnknownObject,
  { remote }: Description,
): boolean {
  return (
    kind === "Secret" &&
    (remote?.fleets.some(({ labels }) => matchesLabels(labels, metadata.labels)) ?? false)
  );
}

export class OtherClusters {
  readonly all: OtherCluster[] = [];
  tap: RemoteTap | undefined;
  readonly #options: Options;
  readonly #cleanUps: (() => Promise<unknown>)[] = [];

  constructor(options: Options) {
    this.#options = options;
  }

  async start(): Promise<void> {
    const { description, samples } = this.#options;
    if (description.remote === undefined) return;
    const given = new Map(
      samples
        .filter((each) => isClusterSecret(each, description))
        .map(({ metadata }) => [metadata.name, metadata]),
    );
    if (given.size > maxClusters)
      throw new Error(
        `The samples have ${given.size} Secrets of clusters. Keep ${maxClusters} at most`,
      );
    const namespace =
      description.remote.fleets[0]!.namespaces?.[0] ??
      samples.find(({ metadata }) => metadata.namespace)?.metadata.namespace;
    const secrets =
      given.size > 0
        ? [...given.values()]
        : [1, 2].map((number) => ({ namespace, name: `cluster-${number}` }));
    for (const metadata of secrets) await this.#add(metadata);
  }

  async stop(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0).toReversed()) await cleanUp().catch(ignore);
  }

  /** Sends the request to the cluster that its path names, or else to the operator's own. */
  request<T>({ path, ...request }: RawRequest): Promise<T> {
    const name = clusterIn(path);
    const { client } = this.all.find((each) => each.name === name) ?? this.#options;
    return client.request<T>({ ...request, path: path.slice(prefixOf(name).length) });
  }

  /** Resolves when the operator has noticed, if it was connected. The result brings the cluster back, and waits for the operator's next attempt. */
  async cutOff({ proxy }: OtherCluster): Promise<() => Promise<void>> {
    const attemptsSince = (time: number): number =>
      proxy.requests(({ name, at }) => name === identityNamespace && at > time).length;
    const nextAttempt = async (): Promise<void> => {
      const since = performance.now();
      while (attemptsSince(since) === 0 && performance.now() - since < reconnectMs)
        await sleep(10, { clock: systemClock });
    };
    const cutAt = performance.now();
    const wasWatched = proxy.open({ verb: "watch" }).length > 0;
    const lift = proxy.inject({}, { type: "answer", code: 502 });
    proxy.cut();
    if (wasWatched) await nextAttempt();
    return async () => {
      lift();
      if (attemptsSince(cutAt) > 0) await nextAttempt();
    };
  }

  async #add(metadata: Parameters<typeof putClusterSecret>[1]["metadata"]): Promise<void> {
    const {
      client,
      description: { crds, remote },
      samples,
      signal,
    } = this.#options;
    const plane: ControlPlane = await startControlPlane({ signal });
    this.#cleanUps.push(plane.stop);
    const { servers } = accessOf(plane);
    const token = await installOperator(plane.client, {
      crds,
      rbac: remote!.rbac,
      hasAdmission: false,
    });
    for (const name of new Set(samples.flatMap((each) => each.metadata.namespace ?? [])))
      await plane.client.apply(Namespace, { metadata: { name } });
    const { name } = metadata;
    const proxy = await startFaultProxy({
      ...servers.asUpstream(),
      writeKubeconfig: (server) => servers.writeKubeconfig({ server, token }),
      tap: {
        onWrite: (request) => this.tap?.onWrite(request, name) ?? Promise.resolve("fail"),
        onForbidden: (body) => this.tap?.onForbidden(body),
        onAside: async () => ({}),
        onRequest: ignore,
        onData: ignore,
        rewrite: undefined,
      },
    });
    this.#cleanUps.push(() => proxy.stop());
    const key = await putClusterSecret(client, {
      fleets: remote!.fleets,
      metadata,
      kubeconfigPath: proxy.kubeconfigPath,
    });
    this.#cleanUps.push(() => client.delete(Secret, parseKey(key)));
    this.all.push({ name, client: plane.client, proxy });
  }
}
