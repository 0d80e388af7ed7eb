// What the operators of the corpus are made of.
import { createHash } from "node:crypto";
import { createOperator, defineResource } from "keelson";
import { z } from "zod";

export const key = (name) => ({ namespace: "default", name });
export const labels = { app: "a" };
export const digest = (value) =>
  createHash("sha1").update(JSON.stringify(value)).digest("hex").slice(0, 8);

export function workload({ image = "app:1", annotations, container, pod, ...spec } = {}) {
  const containers = [{ name: "a", image, ...container }];
  const template = { metadata: { labels, annotations }, spec: { containers, ...pod } };
  return { metadata: key("a"), spec: { selector: { matchLabels: labels }, template, ...spec } };
}

export const claimOf = (storage) => ({
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage } },
});

export function statefulSet({ storage = "1Gi", ...options } = {}) {
  return workload({
    podManagementPolicy: "Parallel",
    volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claimOf(storage) }],
    container: { volumeMounts: [{ name: "data", mountPath: "/data" }] },
    ...options,
  });
}

/**
 * An operator of one kind with one sample, as its developer would have it. `controller` gets whether the bug
 * is fixed, and a stand-in for another system that numbers what it creates.
 */
export function shape({
  spec,
  status = {},
  sample,
  samples = [],
  permissions,
  controller,
  ...more
}) {
  const group = `s${digest(controller.toString())}.corpus.example.com`;
  const kind = defineResource({
    apiVersion: `${group}/v1`,
    kind: "App",
    plural: "apps",
    scope: "Namespaced",
    spec: z.object(spec),
    status: z.object(status),
  });
  const { replay, says, hasCloud, ...settings } = more;
  const own = [sample].flat().map((each) => ({
    apiVersion: kind.apiVersion,
    kind: "App",
    metadata: { name: "a" },
    spec: each,
  }));
  const optionsFor = (isFixed) => {
    let cloud = newCloud();
    const external = { observe: () => cloud.records, reset: () => (cloud = newCloud()) };
    const operator = () => {
      const made = createOperator({ name: "corpus", permissions });
      made.controller(kind, controller({ isFixed, cloud }));
      return made;
    };
    return { samples: [...samples, ...own], operator, ...(hasCloud && { external }), ...settings };
  };
  return { replay, says, buggy: () => optionsFor(false), fixed: () => optionsFor(true) };
}

function newCloud() {
  const records = {};
  let count = 0;
  return {
    records,
    create(record) {
      const id = `rec-${++count}`;
      records[id] = record;
      return id;
    },
    find: (tag) => Object.keys(records).find((id) => records[id].tag === tag),
    delete(id) {
      delete records[id];
    },
  };
}
