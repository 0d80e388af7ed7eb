import { randomUUID } from "node:crypto";
import { sleep, systemClock } from "../../base/index.ts";
import type { Client } from "../../client/index.ts";
import type { Crd } from "../../crd/index.ts";
import { Namespace, ServiceAccount, SubjectAccessReview } from "../../kinds/index.ts";
import {
  defaultNamespace,
  type Operator,
  type OperatorOverrides,
  type RbacObject,
} from "../../operator/index.ts";
import { serviceName } from "../../resource/index.ts";
import { installCrds } from "../install-crds.ts";
import type { Servers } from "../servers/servers.ts";
import type { StandInNode } from "../workloads/workloads.ts";

/** What the kit needs of a control plane, beyond its public interface. */
export interface PlaneAccess {
  readonly client: Client;
  readonly servers: Servers;
  readonly node: StandInNode | undefined;
  /** Kubernetes' own garbage collector runs. */
  readonly collectsGarbage: boolean;
}

export const planeAccess = Symbol.for("keelson.plane");

export function accessOf(plane: object): PlaneAccess {
  const access = (plane as { [planeAccess]?: PlaneAccess } | undefined)?.[planeAccess];
  if (access === undefined)
    throw new TypeError("plane must be the result of `await startControlPlane()`");
  return access;
}

/** An operator's requirements as plain data, which can come from another process. */
export interface Needs {
  readonly crds: readonly Crd[];
  readonly rbac: readonly RbacObject[];
  readonly hasAdmission: boolean;
}

/** Its namespace is `default`. Its webhooks leave out the namespace that a deployment would have, and not that. */
export function localOverrides({ name }: Operator): OperatorOverrides {
  const service = { name: serviceName(name, "webhook"), namespace: defaultNamespace(name) };
  return {
    health: false,
    metrics: false,
    webhooks: {
      local: true,
      port: 0,
      certDir: undefined,
      clientCa: undefined,
      configurationName: name,
      service,
    },
  };
}

export function needsOf(operator: Operator, overrides: OperatorOverrides): Needs {
  const { crds, rbac, webhooks } = operator.requirements({
    ...overrides,
    namespace: "default",
  });
  // A local operator registers its conversions itself, at a port of its own.
  const local = crds.map((crd) => ({ ...crd, spec: { ...crd.spec, conversion: undefined } }));
  return { crds: local, rbac, hasAdmission: Boolean(webhooks?.configurations.length) };
}

/** Installs the CRDs, and resolves to the token of a new ServiceAccount that has the operator's rights and no others. */
export async function installOperator(client: Client, { crds, rbac }: Needs): Promise<string> {
  const account = { namespace: "default", name: `operator-${randomUUID().slice(0, 8)}` };
  const { name } = account;
  await installCrds(client, crds);
  await client.create(ServiceAccount, { metadata: account });
  for (const object of rbac) {
    const { namespace } = object.metadata ?? {};
    if (namespace !== undefined) await client.apply(Namespace, { metadata: { name: namespace } });
    const renamed = { ...object, metadata: { namespace, name } };
    const bound = "roleRef" in object && {
      roleRef: { ...object.roleRef, name },
      subjects: [{ kind: "ServiceAccount", ...account }],
    };
    await client.create(await client.resolveKind(object.kind!, { apiVersion: object.apiVersion }), {
      ...renamed,
      ...bound,
    });
  }

  // The authorizer learns of roles through a watch.
  const user = `system:serviceaccount:default:${name}`;
  for (const role of rbac) {
    const [rule] = ("rules" in role && role.rules) || [];
    const [resource, subresource] = rule?.resources?.[0]?.split("/") ?? [];
    const resourceAttributes = {
      namespace: role.metadata?.namespace,
      group: rule?.apiGroups?.[0],
      resource,
      subresource,
      verb: rule?.verbs?.[0],
      name: rule?.resourceNames?.[0],
    };
    const isInForce = async (): Promise<boolean> =>
      (await client.create(SubjectAccessReview, { spec: { user, resourceAttributes } })).status
        ?.allowed === true;
    while (rule !== undefined && !(await isInForce())) await sleep(10, { clock: systemClock });
  }
  return (await client.createToken(account, { expirationSeconds: 86_400 })).token;
}
