import type { Service } from "../kinds/index.ts";
import type { Requirements } from "../operator/index.ts";
import type { Draft } from "../resource/index.ts";

type Served = NonNullable<Requirements["webhooks"]>;

export const certDir = "/var/run/keelson/webhook";

export function serviceObject(
  operator: string,
  { service: { name, namespace, port }, port: targetPort }: Served,
): Draft<Service> {
  const spec = {
    selector: { "app.kubernetes.io/name": operator },
    ports: [{ name: "https", port, targetPort }],
  };
  return { apiVersion: "v1", kind: "Service", metadata: { name, namespace }, spec };
}

/** The serving certificate comes from a CA of its own, so that its renewal does not change `caBundle`. */
export function certificateObjects({ service: { name, namespace } }: Served): object[] {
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

export function withInjectedCa<T extends { metadata?: { annotations?: object } }>(
  object: T,
  { service: { name, namespace } }: Served,
): T {
  const annotations = {
    ...object.metadata?.annotations,
    "cert-manager.io/inject-ca-from": `${namespace}/${name}`,
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}
