import { crdsOf, isResource, withUnseenDefault } from "../crd/index.ts";
import { resourceName } from "../resource/index.ts";
import {
  configurationsOf,
  conversionStanza,
  serviceAddress,
  type Webhooks,
} from "../webhook/index.ts";
import type { Requirements } from "./interface.ts";
import { defaultShutdownTimeoutMs, type OperatorOptions } from "./options.ts";
import { grantsOf, remoteGrantsOf } from "./rbac/grants.ts";
import { rbacName, rbacObjects } from "./rbac/objects.ts";
import { warningsOf } from "./rbac/permission-check.ts";
import type { OperatorService } from "./service.ts";
import { placementFor } from "./services/webhooks.ts";

export function requirementsOf(
  { services, webhooks }: { services: readonly OperatorService[]; webhooks: Webhooks },
  {
    options,
    namespace,
    serviceAccount,
  }: { options: OperatorOptions; namespace: string; serviceAccount: string },
): Requirements {
  const subject = { kind: "ServiceAccount", name: serviceAccount, namespace };
  const name = rbacName(options.installName ?? options.name, namespace);
  const resources = [...new Set(services.flatMap(({ kinds = [] }) => kinds))].filter(isResource);
  const placement = placementFor(options, namespace);
  const { port, service } = placement;
  const address = serviceAddress(placement);
  const around = { namespace: service.namespace, namespaces: options.namespaces };
  const configurations = configurationsOf(webhooks, { placement, address, around }).map(
    ({ object }) => object,
  );
  return {
    resources,
    // On demand, as `keelson run` asks for the ports of an operator whose CRDs may come from elsewhere.
    get crds() {
      const observed = services.flatMap((each) => each.observed ?? []).map(resourceName);
      return crdsOf(resources).map((plain) => {
        const crd = observed.includes(plain.metadata.name) ? withUnseenDefault(plain) : plain;
        const converter = webhooks.conversion.find(({ crdName }) => crdName === crd.metadata.name);
        return converter
          ? { ...crd, spec: { ...crd.spec, conversion: conversionStanza(address(converter.path)) } }
          : crd;
      });
    },
    rbac: rbacObjects(grantsOf(services, { options, namespace }), { name, subject }),
    // A cluster may have the operator installed too.
    remoteRbac: rbacObjects(remoteGrantsOf(services), { name: `${name}:remote`, subject }),
    warnings: warningsOf(services),
    ports: { health: options.health?.port, metrics: options.metrics?.port },
    shutdownTimeoutMs: options.shutdownTimeoutMs ?? defaultShutdownTimeoutMs,
    ...(webhooks.admission.length + webhooks.conversion.length > 0 && {
      webhooks: { port, service, configurations },
    }),
  };
}
