import { fieldsFrom, unionOf } from "../template.ts";

export const commonLabels = ["$.Values.commonLabels", "($.Values.global).commonLabels"];
export const commonAnnotations = ["$.Values.commonAnnotations"];

const configuration = {
  labels: ["($.Values.webhook).labels"],
  annotations: ["($.Values.webhook).annotations"],
};
/** The values that add to the metadata of only some objects. */
const byKind: Readonly<Record<string, Partial<typeof configuration>>> = {
  ServiceAccount: { annotations: ["$.Values.serviceAccount.annotations"] },
  ServiceMonitor: { labels: ["$.Values.serviceMonitor.labels"] },
  MutatingWebhookConfiguration: configuration,
  ValidatingWebhookConfiguration: configuration,
};

/** Adds the labels and annotations of the chart's values to an object. Its own win. */
export function withUserMetadata(document: unknown): unknown {
  if (typeof document === "string") return document;
  const object = document as { kind: string; metadata: { labels?: object; annotations?: object } };
  const { labels = [], annotations = [] } = byKind[object.kind] ?? {};
  const { metadata } = object;
  return {
    ...object,
    metadata: {
      ...metadata,
      labels: fieldsFrom(unionOf(...labels, ...commonLabels), metadata.labels),
      annotations: fieldsFrom(unionOf(...annotations, ...commonAnnotations), metadata.annotations),
    },
  };
}
