import { hash } from "node:crypto";
import type { Draft } from "keelson";
import type { Pod } from "keelson/kinds";

export const namespaceCount = 50;
const templateCount = 40;
const replicasPerOwner = 25;

/** Text that looks random, and is the same for the same seed. */
function word(seed: string, length: number): string {
  return hash("sha256", seed, "base64url")
    .toLowerCase()
    .replace(/[^a-z]/g, "")
    .padEnd(length, "x")
    .slice(0, length);
}

function uuid(seed: string): string {
  return hash("md5", seed).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

export function podKey(index: number): { namespace: string; name: string } {
  return {
    namespace: `team-${Math.floor(index / replicasPerOwner) % namespaceCount}`,
    name: `pod-${index}`,
  };
}

/** Pods of 40 templates, which differ in their shape and in all their names and values. */
export function podAt(index: number): Draft<Pod> {
  const owner = Math.floor(index / replicasPerOwner);
  const template = owner % templateCount;
  const text = (part: string, length: number): string => word(`${template} ${part}`, length);
  const app = text("app", 12);
  const token = `kube-api-access-${word(`token ${index}`, 5)}`;
  const containers = Array.from({ length: 1 + (template % 2) }, (_, position) => ({
    name: text(`container ${position}`, 8),
    image: `registry.example.com/${app}@sha256:${hash("sha256", `${owner} ${position}`)}`,
    args: Array.from(
      { length: template % 5 },
      (_unused, arg) => `--${text(`flag ${arg}`, 9)}=${text(`arg ${arg}`, 14)}`,
    ),
    env: Array.from({ length: (template % 2 ? 4 : 17) + (template % 7) }, (_unused, variable) => ({
      name: text(`name ${position} ${variable}`, 14).toUpperCase(),
      value:
        variable === 0
          ? uuid(`instance ${index}`)
          : text(`value ${position} ${variable}`, 8 + variable),
    })),
    ports: [{ name: `http-${position}`, containerPort: 8000 + template + position }],
    resources: { requests: { cpu: `${50 + template * 10}m`, memory: `${64 + template}Mi` } },
    readinessProbe: {
      httpGet: { path: `/${text("probe", 7)}`, port: `http-${position}` },
      periodSeconds: 5 + template,
    },
    volumeMounts: [{ name: token, mountPath: `/var/run/${text("mount", 10)}`, readOnly: true }],
  }));
  return {
    metadata: {
      ...podKey(index),
      labels: { app, tier: text("tier", 6), "pod-template-hash": word(`hash ${owner}`, 10) },
      annotations: {
        value: "1",
        [`example.com/${text("note", 9)}`]: hash("sha256", `config ${owner}`),
      },
      ownerReferences: [
        {
          apiVersion: "apps/v1",
          kind: "ReplicaSet",
          name: `${app}-${owner}`,
          uid: uuid(`owner ${owner}`),
          controller: true,
        },
      ],
    },
    spec: {
      nodeName: `node-${word(`node ${index % 500}`, 10)}`,
      serviceAccountName: app,
      containers,
      volumes: [
        { name: token, projected: { sources: [{ serviceAccountToken: { path: "token" } }] } },
      ],
    },
  };
}
