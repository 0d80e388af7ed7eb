import { checkNumbers, checkOptionNames } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { checkDnsLabel, checkSubdomain, serviceName } from "../resource/index.ts";
import { patchingAccess, type RegistrationAccess } from "./registration/access.ts";

/** The option `webhooks` of `createOperator`. */
export interface WebhookOptions {
  /** Default: 9443, and any free one with `local`. */
  readonly port?: number | undefined;
  /** Default: all interfaces. */
  readonly host?: string | undefined;
  /** Through which the API server calls. Default: `<operator>-webhook`, port 443, in the operator's namespace. */
  readonly service?:
    | {
        readonly name: string;
        readonly namespace?: string | undefined;
        readonly port?: number | undefined;
      }
    | undefined;
  /** Of the validating and of the mutating configuration. Default: the name that `keelson manifests` gives them. */
  readonly configurationName?: string | undefined;
  /** A folder with `tls.crt` and `tls.key`, which are reloaded. Default: Keelson keeps its own in a Secret. */
  readonly certDir?: string | undefined;
  /** A CA as PEM text, or its file. Only clients with a certificate that it has signed can connect. */
  readonly clientCa?: string | undefined;
  /** Default: on, unless there is a `clientCa`. Keelson then adds a random segment to the path of each handler in the webhook configurations. */
  readonly privatePaths?: boolean | undefined;
  /** For an API server on loopback: listens there too, and registers that URL. */
  readonly local?: boolean | undefined;
}

export interface CertificateFiles {
  readonly cert: string;
  readonly key: string;
  readonly ca: string;
}

/** Where a webhook server is, and what its objects in the cluster are called. */
export interface Placement {
  readonly port: number;
  readonly host: string | undefined;
  readonly service: { readonly name: string; readonly namespace: string; readonly port: number };
  /** Of both the validating and the mutating configuration. */
  readonly configurationName: string;
  readonly secretName: string;
  /** Of the objects that the server makes. */
  readonly labels: Readonly<Record<string, string>>;
  readonly files: CertificateFiles | undefined;
  /** Each is PEM text or a path. With none, any client can connect. */
  readonly clientCas: readonly string[];
  readonly hasPrivatePaths: boolean;
  /** That of `keelson manifests`, which tells whether replicas of an earlier release are left. */
  readonly deployment: { readonly namespace: string; readonly name: string } | undefined;
  readonly isLocal: boolean;
  /** Whether the server creates its configurations. Otherwise they are installed with the operator. */
  readonly registersItself: boolean;
  readonly access: (client: Client) => RegistrationAccess;
}

export function checkWebhookOptions(options: WebhookOptions): void {
  checkOptionNames(options, {
    of: "webhooks",
    known: [
      "port",
      "host",
      "service",
      "configurationName",
      "certDir",
      "clientCa",
      "privatePaths",
      "local",
    ],
  });
  const { port, service } = options;
  checkNumbers({ "webhooks.port": port }, { min: 0, max: 65_535, isInteger: true });
  checkSubdomain(options.configurationName ?? "default", "webhooks.configurationName");
  if (service === undefined) return;
  checkOptionNames(service, { of: "webhooks.service", known: ["name", "namespace", "port"] });
  checkDnsLabel(service.name, "The name of the webhooks' Service");
  checkDnsLabel(service.namespace ?? "default", "The namespace of the webhooks' Service");
  checkNumbers({ "webhooks.service.port": service.port }, { max: 65_535, isInteger: true });
}

/** Webhook configurations are cluster-scoped, so `configurationName` tells installs apart. */
export function placementOf(
  {
    port,
    host,
    service,
    configurationName,
    certDir,
    clientCa,
    privatePaths,
    local = false,
  }: WebhookOptions,
  install: {
    name: string;
    namespace: string;
    labels: Placement["labels"];
    configurationName: (namespace: string) => string;
  },
): Placement {
  const namespace = service?.namespace ?? install.namespace;
  return {
    port: port ?? (local ? 0 : 9443),
    host: local ? "127.0.0.1" : host,
    service: {
      name: service?.name ?? serviceName(install.name, "webhook"),
      namespace,
      port: service?.port ?? 443,
    },
    configurationName: configurationName ?? install.configurationName(namespace),
    secretName: `${install.name}-webhook`,
    labels: install.labels,
    files:
      certDir === undefined
        ? undefined
        : { cert: `${certDir}/tls.crt`, key: `${certDir}/tls.key`, ca: `${certDir}/ca.crt` },
    clientCas: clientCa === undefined ? [] : [clientCa],
    hasPrivatePaths: privatePaths ?? clientCa === undefined,
    deployment: local ? undefined : { namespace, name: install.name },
    isLocal: local,
    registersItself: local,
    access: patchingAccess,
  };
}
