import {
  CustomResourceDefinition,
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../../kinds/index.ts";
import type { Draft, Kind } from "../../resource/index.ts";
import type { AdmissionWebhook, Surroundings, WebhookEntry, Webhooks } from "../declarations.ts";
import type { Placement } from "../placement.ts";

export type Configuration = MutatingWebhookConfiguration | ValidatingWebhookConfiguration;
export type ClientConfig = NonNullable<WebhookEntry["clientConfig"]>;

/** How the API server reaches a path of the webhook server. */
export type Address = (path: string) => ClientConfig;

export const configurationKinds: Readonly<Record<AdmissionWebhook["type"], Kind<Configuration>>> = {
  mutate: MutatingWebhookConfiguration,
  validate: ValidatingWebhookConfiguration,
};

export function serviceAddress({ service }: Placement): Address {
  return (path) => ({ service: { ...service, path } });
}

/** Those that have an entry. They have no `caBundle`, so applying them again leaves the stored one. */
export function configurationsOf(
  { admission }: Webhooks,
  { name, address, around }: { name: string; address: Address; around: Surroundings },
): { kind: Kind<Configuration>; object: Draft<Configuration> }[] {
  return Object.entries(configurationKinds).flatMap(([type, kind]) => {
    const webhooks = admission
      .filter((each) => each.type === type)
      .map((each) => ({ ...each.entry(around), clientConfig: address(each.path) }));
    const object = {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      metadata: { name },
      webhooks,
    } as Draft<Configuration>;
    return webhooks.length > 0 ? [{ kind, object }] : [];
  });
}

/** A CRD's `spec.conversion`. */
export function conversionStanza(clientConfig: ClientConfig): object {
  return { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig } };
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
