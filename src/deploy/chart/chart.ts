import { ignore } from "../../base/index.ts";
import type { Operator } from "../../operator/index.ts";
import { toYaml } from "../../yaml/index.ts";
import { metadataOf, portsOf, type Choices, type Install, type Ports } from "../install.ts";
import { computed, placeholders, toTemplate, when } from "../template.ts";
import { crdObjects, webhookObjects } from "../webhook-objects.ts";
import { metricsService } from "../workload.ts";
import { helpers, variables } from "./helpers.ts";
import { withUserMetadata } from "./metadata.ts";
import { readMap } from "./user-values.ts";
import { imageParts, valuesFiles, type Regeneration } from "./values.ts";
import { configurationsOf, rbacOf, switches, variantsOf, type Variants } from "./variants.ts";
import { portPipeline, workloadOf } from "./workload.ts";

/** The condition of a flag that is on by default, and so also where it is absent. */
function unlessOff(flag: string): string {
  return `ne (toString ${flag}) "false"`;
}

function metricsOf(install: Install): unknown[] {
  const endpoints = [{ port: "metrics", interval: computed("$.Values.serviceMonitor.interval") }];
  const monitor = {
    apiVersion: "monitoring.coreos.com/v1",
    kind: "ServiceMonitor",
    metadata: metadataOf(install),
    spec: { selector: { matchLabels: install.selector }, endpoints },
  };
  return [metricsService(install), ...when("$.Values.serviceMonitor.enabled", monitor)];
}

function installOf(variants: Variants, defaultPorts: Ports): Install {
  const plain = variants[0]!;
  const selector = {
    "app.kubernetes.io/name": computed("$app"),
    "app.kubernetes.io/instance": computed("$.Release.Name"),
  };
  const port = (name: keyof Ports): number => computed(portPipeline(name, defaultPorts));
  return {
    ...placeholders,
    needs: {
      ...plain,
      webhooks: plain.webhooks && { ...plain.webhooks, configurations: configurationsOf(variants) },
    },
    ports: { health: port("health"), metrics: port("metrics"), webhook: port("webhook") },
    selector,
    labels: { ...selector, "app.kubernetes.io/managed-by": computed("$.Release.Service") },
    usesCertManager: switches.certManager,
    isSharded: switches.sharded,
  };
}

/** A Helm chart, by path. A template that would have no object has no text. */
export function chartOf(
  operator: Operator,
  { earlier = () => undefined, onKept = ignore, ...choices }: Choices & Partial<Regeneration>,
): Record<string, string> {
  const { name } = operator;
  const variants = variantsOf(operator);
  const ports = portsOf(variants[0]!);
  const install = installOf(variants, ports);
  const account = {
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: metadataOf(install, install.account),
  };
  const templates = {
    // Helm never upgrades what is in a chart's crds/ folder, so they are templates.
    crds: when(
      "$.Values.crds.install",
      ...crdObjects(install, { "helm.sh/resource-policy": "keep" }),
    ),
    rbac: [
      ...when(unlessOff("$.Values.serviceAccount.create"), account),
      ...when(unlessOff("($.Values.rbac).create"), ...rbacOf(variants, install.labels)),
    ],
    deployment: workloadOf(install, { operator: name, defaultPorts: ports }),
    metrics: metricsOf(install),
    webhooks: webhookObjects(install),
  };
  const textOf = (documents: readonly unknown[]): string =>
    documents.length === 0 ? "" : variables(name) + toTemplate(documents.map(withUserMetadata));
  return {
    "Chart.yaml": toYaml({
      apiVersion: "v2",
      name,
      description: `The ${name} operator`,
      type: "application",
      version: "0.1.0",
      ...readMap(earlier, "Chart.yaml"),
      appVersion: imageParts(choices.image).tag || undefined,
    }),
    ...valuesFiles(choices, { ports, earlier, onKept }),
    "templates/_keelson.tpl": helpers(name),
    ...Object.fromEntries(
      Object.entries(templates).map(([part, documents]) => [
        `templates/${part}.yaml`,
        textOf(documents),
      ]),
    ),
  };
}
