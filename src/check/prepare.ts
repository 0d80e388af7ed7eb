import { ignore } from "../base/index.ts";
import { pathOf, type Client } from "../client/index.ts";
import type { JsonSchema } from "../crd/index.ts";
import { CustomResourceDefinition, Namespace } from "../kinds/index.ts";
import { resourceName, type Kind, type KubeObject, type UnknownObject } from "../resource/index.ts";
import {
  installCrds,
  StandInNode,
  workloadKinds,
  type CrdSource,
  type ExecHandler,
  type PlaneAccess,
} from "../testing/index.ts";
import { isClusterSecret, prefixOf } from "./clusters/other-clusters.ts";
import { kindAndGroup, type Description } from "./operators/operator-under-test.ts";
import type { Notes } from "./report/notes.ts";
import { idOfPath } from "./trial/ledger.ts";
import type { Sample } from "./trial/setup.ts";
import { WorkloadFeed } from "./trial/workload-feed.ts";

export function checkedSamples(given: readonly object[]): UnknownObject[] {
  if (!Array.isArray(given) || given.length === 0)
    throw new TypeError("The check needs at least one sample");
  return given.map((each: Partial<UnknownObject>, index) => {
    if (
      typeof each?.apiVersion === "string" &&
      typeof each.kind === "string" &&
      each.metadata?.name
    )
      return JSON.parse(JSON.stringify(each)) as UnknownObject;
    throw new TypeError(`Sample ${index + 1} needs apiVersion, kind and metadata.name`);
  });
}

function rulesOf({ rbac }: Description): {
  resources?: readonly string[] | undefined;
  resourceNames?: readonly string[] | undefined;
}[] {
  return rbac.flatMap((role) => ("rules" in role && role.rules) || []);
}

/** Installs the CRDs among the samples, and the namespaces that they lack. Those for a controller with `in` go to `cluster`. */
export async function placeSamples(
  objects: readonly UnknownObject[],
  {
    client,
    description,
    cluster,
  }: { client: Client; description: Description; cluster: string | undefined },
): Promise<Sample[]> {
  const isCrd = ({ kind }: KubeObject): boolean => kind === CustomResourceDefinition.kind;
  await installCrds(client, objects.filter(isCrd) as CrdSource[]);
  const named = rulesOf(description).flatMap(({ resourceNames }) => resourceNames ?? []);
  const samples: Sample[] = [];
  for (const object of objects.filter(
    (each) => !isCrd(each) && !isClusterSecret(each, description),
  )) {
    const target = await client.resolveKind(object.kind, object);
    const namespace =
      target.scope === "Namespaced" ? (object.metadata.namespace ?? "default") : undefined;
    const isSample = ({ kind, metadata }: KubeObject): boolean =>
      kind === "Namespace" && metadata.name === namespace;
    if (namespace !== undefined && !objects.some(isSample))
      await client.apply(Namespace, { metadata: { name: namespace } });
    const prefix = prefixOf(
      description.remote?.served.includes(kindAndGroup(object)) ? cluster : undefined,
    );
    const path = prefix + pathOf({ verb: "get", target, namespace, name: object.metadata.name });
    const isServed = description.served.includes(kindAndGroup(object));
    samples.push({
      object: { ...object, metadata: { ...object.metadata, namespace } },
      path,
      readPath: samples.find(({ id }) => id === idOfPath(path))?.path ?? path,
      id: idOfPath(path),
      mustPrecede:
        !isServed && (object.kind === "Namespace" || named.includes(object.metadata.name)),
      isServed,
      schema: await schemaOf(target, client),
      isGenerated: false,
    });
  }
  return samples;
}

async function schemaOf(kind: Kind, client: Client): Promise<JsonSchema | undefined> {
  const crd = await client.get(CustomResourceDefinition, { name: resourceName(kind) });
  const version = crd?.spec.versions.find(({ name }) => kind.apiVersion.endsWith(`/${name}`));
  return version?.schema?.openAPIV3Schema as JsonSchema | undefined;
}

/** Starts the workload controllers if the operator has to do with their kinds and the plane lacks them. */
export async function prepareWorkloads(
  access: PlaneAccess,
  {
    description,
    exec,
    notes,
  }: { description: Description; exec: ExecHandler | undefined; notes: Notes },
): Promise<{ feed: WorkloadFeed | undefined; stop: () => unknown }> {
  const { client, servers } = access;
  const plurals = ["*", ...workloadKinds.map(({ plural }) => plural)];
  const isWanted = rulesOf(description).some(({ resources = [] }) =>
    resources.some((resource) => plurals.includes(resource.split("/")[0]!)),
  );
  if (access.node === undefined && !(isWanted && servers.hasControllerManager)) {
    if (isWanted) {
      notes.add(
        "There were no Pods, and workloads were only said to be ready, as kube-controller-manager is not installed. Put it on the PATH",
      );
    }
    return { feed: undefined, stop: ignore };
  }

  const node = access.node ?? (await StandInNode.start({ client, servers }));
  const unscripted: ExecHandler = () =>
    notes.add(
      "Each command that it ran in a Pod printed nothing and succeeded. To answer them, give exec",
    );
  const restore = exec || !node.isExecScripted ? node.onExec(exec ?? unscripted) : ignore;
  const feed = new WorkloadFeed(node, client);
  return {
    feed,
    async stop() {
      restore();
      if (node !== access.node) await node.remove();
      feed.stop();
    },
  };
}
