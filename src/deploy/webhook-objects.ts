import type { Crd } from "../crd/index.ts";
import { metadataOf, type Install } from "./install.ts";
import { fieldsWhen, when } from "./template.ts";

/** The Service, what cert-manager needs, and the configurations. */
export function webhookObjects(install: Install): object[] {
  const {
    needs: { webhooks },
    selector,
    labels,
    usesCertManager,
  } = install;
  if (webhooks === undefined) return [];
  const { name, namespace, port } = webhooks.service;
  const spec = { selector, ports: [{ name: "https", port, targetPort: "webhooks" }] };
  return [
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { ...metadataOf(install, name), namespace },
      spec,
    },
    ...when(usesCertManager, ...certificateObjects({ name, namespace })),
    ...webhooks.configurations.map((each) => ({
      ...each,
      metadata: {
        ...each.metadata,
        labels,
        annotations: {
          ...each.metadata?.annotations,
          // AKS would add terms to each namespaceSelector, and the next server-side apply would conflict with that.
          "admissions.enforcer/disabled": "true",
          ...fieldsWhen(usesCertManager, injection(webhooks.service)),
        },
      },
    })),
  ];
}

export function crdObjects(
  { needs: { crds, webhooks }, usesCertManager }: Install,
  more?: object,
): Crd[] {
  return crds.map((crd) => {
    const injected =
      webhooks &&
      "conversion" in crd.spec &&
      fieldsWhen(usesCertManager, injection(webhooks.service));
    const annotations = {
      ...(crd.metadata as { annotations?: object }).annotations,
      ...more,
      ...injected,
    };
    return Object.keys(annotations).length === 0
      ? crd
      : { ...crd, metadata: { ...crd.metadata, annotations } };
  });
}

function injection({ name, namespace }: { name: string; namespace: string }): object {
  return { "cert-manager.io/inject-ca-from": `${namespace}/${name}` };
}

/** The serving certificate comes from a CA of its own, so that its renewal does not change `caBundle`. */
function certificateObjects({ name, namespace }: { name: string; namespace: string }): object[] {
  const object = (kind: string, suffix: string, spec: object): object => ({
    apiVersion: "cert-manager.io/v1",
    kind,
    metadata: { name: name + suffix, namespace },
    spec,
  });
  return [
    object("Issuer", "-root", { selfSigned: {} }),
    object("Certificate", "", {
      secretName: `${name}-tls`,
      dnsNames: [`${name}.${namespace}.svc`],
      issuerRef: { name: `${name}-ca` },
    }),
    object("Certificate", "-ca", {
      isCA: true,
      commonName: name,
      duration: "87600h",
      secretName: `${name}-ca`,
      issuerRef: { name: `${name}-root` },
    }),
    object("Issuer", "-ca", { ca: { secretName: `${name}-ca` } }),
  ];
}
