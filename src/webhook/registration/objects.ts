import {
  CustomResourceDefinition,
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../../kinds/index.ts";
import type { Draft, Kind } from "../../resource/index.ts";
import type {
  AdmissionWebhook,
  OperatorNamespaces,
  WebhookEntry,
  Webhooks,
} from "../declarations.ts";
import type { Placement } from "../placement.ts";
import { privatePathsAnnotation } from "./path-policy.ts";

/** A mutating or a validating webhook configuration. */
export type WebhookConfiguration = MutatingWebhookConfiguration | ValidatingWebhookConfiguration;
export type ClientConfig = NonNullable<WebhookEntry["clientConfig"]>;

/** How the API server reaches a path of the webhook server. */
export type Address = (path: string) => ClientConfig;

export const configurationKinds: Readonly<
  Record<AdmissionWebhook["type"], Kind<WebhookConfiguration>>
> = {
  mutate: MutatingWebhookConfiguration,
  validate: ValidatingWebhookConfiguration,
};

export function serviceAddress({ service }: Placement): Address {
  return (path) => ({ service: { ...service, path } });
}

export function pathIn({ service, url }: ClientConfig): string {
  return url === undefined ? (service?.path ?? "/") : new URL(url).pathname;
}

export function withPath<T extends ClientConfig>(config: T, path: string): T {
  const { service, url } = config;
  return url === undefined
    ? { ...config, service: { ...service, path } }
    : { ...config, url: new URL(path, url).href };
}

/** The plain paths of the webhooks that are to be called at private ones. */
export function privatePathsOf(
  { admission }: Webhooks,
  { type, placement }: { type: string; placement: Placement },
): string[] {
  const reading = admission.filter((each) => each.type === type && each.mayRead);
  return placement.hasPrivatePaths ? reading.map(({ path }) => path) : [];
}

/** Those that have an entry. They have no `caBundle`, so applying them again leaves the stored one. */
export function configurationsOf(
  all: Webhooks,
  {
    placement,
    address,
    around,
  }: { placement: Placement; address: Address; around: OperatorNamespaces },
): { kind: Kind<WebhookConfiguration>; object: Draft<WebhookConfiguration> }[] {
  return Object.entries(configurationKinds).flatMap(([type, kind]) => {
    const webhooks = all.admission
      .filter((each) => each.type === type)
      .map((each) => ({ ...each.entry(around), clientConfig: address(each.path) }));
    const isPrivate = privatePathsOf(all, { type, placement }).length > 0;
    const object = {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      metadata: {
        name: placement.configurationName,
        ...(isPrivate && { annotations: { [privatePathsAnnotation]: "true" } }),
      },
      webhooks,
    } as Draft<WebhookConfiguration>;
    return webhooks.length > 0 ? [{ kind, object }] : [];
  });
}

/** A CRD's `spec.conversion`. */
export function conversionStanza(clientConfig: ClientConfig): object {
  return { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig } };
}

/** A Service that the configuration calls, and that is not this install's. */
export function foreignServiceOf(
  { webhooks = [] }: WebhookConfiguration,
  { service: own }: Placement,
): { namespace: string; name: string } | undefined {
  return webhooks
    .map(({ clientConfig }) => clientConfig.service)
    .find((each) => each && (each.name !== own.name || each.namespace !== own.namespace));
}

/** Whether another install of the operator converts this kind. */
export function isConvertedElsewhere(
  { spec }: CustomResourceDefinition,
  { service, isLocal }: Placement,
): boolean {
  const other = spec.conversion?.webhook?.clientConfig?.service;
  return (
    other !== undefined &&
    (isLocal || other.name !== service.name || other.namespace !== service.namespace)
  );
}

export function selectsNoNamespace({ namespaceSelector }: WebhookEntry): boolean {
  const [chosen, excluded] = ["In", "NotIn"].map(
    (wanted) =>
      namespaceSelector?.matchExpressions?.find(
        ({ key, operator }) => key === "kubernetes.io/metadata.name" && operator === wanted,
      )?.values,
  );
  return chosen?.every((name) => excluded?.includes(name)) ?? false;
}
