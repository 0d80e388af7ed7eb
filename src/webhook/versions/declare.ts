import { isSameData } from "../../base/index.ts";
import {
  conversionAnnotation,
  Converter,
  incompleteLabel,
  otherVersionsOf,
  type Resource,
} from "../../crd/index.ts";
import type { CustomResourceDefinition } from "../../kinds/index.ts";
import { groupOf, resourceName } from "../../resource/index.ts";
import { byName } from "../admission/declare.ts";
import type { AdmissionWebhook, ConversionWebhook } from "../declarations.ts";
import { convertAll } from "./convert.ts";

const hasKey = (map: string, key: string): string => `(has(${map}) && '${key}' in ${map})`;
const hadSaved = hasKey("oldObject.metadata.annotations", conversionAnnotation);
const wasIncomplete = hasKey("oldObject.metadata.labels", incompleteLabel);
const hasSaved = hasKey("object.metadata.annotations", conversionAnnotation);

/** What a resource with several API versions needs: its conversion, and admission for writes that would get round that. */
export function versionWebhooks(
  resource: Resource,
  operator: string,
): { conversion: ConversionWebhook; guards: AdmissionWebhook[] } {
  const crdName = resourceName(resource);
  const storage = (otherVersionsOf(resource).find((each) => each.storage)?.resource ?? resource)
    .apiVersion;
  let installed: CustomResourceDefinition | undefined;
  let converter: Converter | undefined;
  const current = (): Converter =>
    (converter ??= new Converter(resource, installed?.spec.versions));

  const guard = (
    name: string,
    entry: {
      failurePolicy: "Fail" | "Ignore";
      operations: ("CREATE" | "UPDATE")[];
      resources: string[];
      expression: string;
    },
  ): AdmissionWebhook => ({
    type: "mutate",
    name: `${name}.${crdName}`,
    path: `/${name}/${crdName}`,
    timeoutMs: 10_000,
    mayRead: false,
    sources: [],
    entry: (around) => ({
      name: `${name}.${crdName}.${operator}.keelson.dev`,
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      failurePolicy: entry.failurePolicy,
      timeoutSeconds: 10,
      rules: [
        {
          apiGroups: [groupOf(resource)],
          apiVersions: ["*"],
          resources: entry.resources,
          operations: entry.operations,
        },
      ],
      matchConditions: [{ name: "may-lose-fields", expression: entry.expression }],
      namespaceSelector: { matchExpressions: byName(resource, { around, given: undefined }) },
    }),
    async review(request, { json }) {
      const { guardWrite } = await import("./guard.ts");
      return guardWrite(request, { converter: current(), hub: resource.apiVersion, storage, json });
    },
  });

  return {
    conversion: {
      crdName,
      path: `/convert/${crdName}`,
      noteInstalled(crd) {
        if (!isSameData(crd.spec.versions, installed?.spec.versions)) converter = undefined;
        installed = crd;
      },
      convert: convertAll(resource, () => ({ converter: current(), installed })),
    },
    guards: [
      // Only a write that is sure to lose fields waits for the operator. No other is blocked while that is down.
      guard("keep-fields", {
        failurePolicy: "Fail",
        operations: ["UPDATE"],
        resources: [resource.plural],
        expression: `!has(oldObject.metadata.deletionTimestamp) && (${wasIncomplete} || (${hadSaved} && !${hasSaved}))`,
      }),
      guard("check-fields", {
        failurePolicy: "Ignore",
        operations: ["CREATE", "UPDATE"],
        resources: [resource.plural, `${resource.plural}/status`],
        expression: `object.apiVersion != '${storage}' || (oldObject != null && (${wasIncomplete} || ${hadSaved}))`,
      }),
    ],
  };
}
