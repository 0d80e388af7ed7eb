// `helm upgrade --reuse-values` gives a chart the values of the release before it. So a value that
// an earlier chart lacked may be absent, and its default stands here too.
import { metadataOf, type Install, type Ports } from "../install.ts";
import { computed, fieldsFrom, unionOf, when, within } from "../template.ts";
import { deployment, disruptionBudget, securityContexts } from "../workload.ts";
import { commonAnnotations, commonLabels } from "./metadata.ts";
import { switches } from "./variants.ts";

export function portPipeline(name: keyof Ports, defaults: Ports): string {
  return `($.Values.${name}).port | default ${defaults[name]} | int`;
}

function itemsOf(list: string): never[] {
  return within(`range ${list}`, [computed(".")]);
}

function valueOr(name: string, fallback: object): never {
  const given = `$.Values.${name}`;
  const text = JSON.stringify(JSON.stringify(fallback));
  return computed(`kindIs "map" ${given} | ternary ${given} (fromJson ${text})`);
}

function values(...names: string[]): object {
  return Object.fromEntries(names.map((name) => [name, computed(`$.Values.${name}`)]));
}

function variablesOf({ name }: Install, operator: string): object[] {
  const refusal = "Set webhook.port in place of KEELSON_WEBHOOK_PORT, so that the Service follows";
  return [
    { name: "KEELSON_INSTALL_NAME", value: name },
    { name: "KEELSON_LABELS", value: computed(`include "${operator}.ownLabels" $`) },
    ...when(switches.confined, {
      name: "KEELSON_NAMESPACES",
      value: computed(`join "," ${switches.confined}`),
    }),
    ...within("range $.Values.env", [
      ...when('eq .name "KEELSON_WEBHOOK_PORT"', computed(`fail "${refusal}"`)),
      computed("."),
    ]),
  ];
}

function podOf(): object {
  return {
    ...values("nodeSelector", "tolerations", "affinity", "hostNetwork"),
    securityContext: valueOr("podSecurityContext", securityContexts.pod),
    initContainers: computed("$.Values.extraInitContainers"),
    dnsPolicy: computed(
      'empty $.Values.hostNetwork | ternary "ClusterFirst" "ClusterFirstWithHostNet"',
    ),
    priorityClassName: computed(
      "$.Values.priorityClassName | default ($.Values.global).priorityClassName",
    ),
    imagePullSecrets: [
      ...itemsOf("$.Values.imagePullSecrets"),
      // Some parent charts list names there, and others objects.
      ...within("range ($.Values.global).imagePullSecrets", [
        computed('kindIs "string" . | ternary (dict "name" .) .'),
      ]),
    ],
  };
}

function networkPolicy(install: Install): object {
  const ingress = "$.Values.networkPolicy.ingress";
  const egress = "$.Values.networkPolicy.egress";
  const ports = ["metrics", ...(install.needs.webhooks ? ["webhooks"] : [])].map((port) => ({
    port,
  }));
  return {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: metadataOf(install),
    spec: {
      podSelector: { matchLabels: install.selector },
      policyTypes: ["Ingress", "Egress"],
      // The API server's address differs by platform, so by default no rule names it.
      ingress: [...when(`not ${ingress}`, { ports }), ...itemsOf(ingress)],
      egress: [...when(`not ${egress}`, {}), ...itemsOf(egress)],
    },
  };
}

export function workloadOf(
  install: Install,
  { operator, defaultPorts }: { operator: string; defaultPorts: Ports },
): unknown[] {
  const spread = "$.Values.topologySpreadConstraints";
  // On the host's network a new Pod needs the ports of an old one, unless there is a node to spare.
  const inPlace = '(dict "rollingUpdate" (dict "maxSurge" 0 "maxUnavailable" 1))';
  return [
    deployment(install, {
      replicas: computed("$.Values.replicas"),
      strategy: computed(
        `$.Values.strategy | default (empty $.Values.hostNetwork | ternary (dict) ${inPlace})`,
      ),
      container: {
        image: computed(`include "${operator}.image" $`),
        imagePullPolicy: computed("$.Values.image.pullPolicy | default nil"),
        args: computed("$.Values.extraArgs"),
        securityContext: valueOr("containerSecurityContext", securityContexts.container),
        ...values("resources", "envFrom"),
      },
      env: variablesOf(install, operator),
      portText: (name) => computed(`${portPipeline(name, defaultPorts)} | toString`),
      pod: podOf(),
      extra: {
        containers: itemsOf("$.Values.extraContainers"),
        volumes: itemsOf("$.Values.extraVolumes"),
        volumeMounts: itemsOf("$.Values.extraVolumeMounts"),
      },
      spread: (fallback) => [...when(`not ${spread}`, fallback), ...itemsOf(spread)],
      podMetadata: (annotations) => ({
        labels: fieldsFrom(unionOf("$.Values.podLabels", ...commonLabels), install.selector),
        annotations: fieldsFrom(
          unionOf("$.Values.podAnnotations", ...commonAnnotations),
          annotations,
        ),
      }),
    }),
    ...when("$.Values.podDisruptionBudget.enabled", disruptionBudget(install)),
    ...when("($.Values.networkPolicy).enabled", networkPolicy(install)),
  ];
}
