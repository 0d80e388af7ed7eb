import { randomUUID } from "node:crypto";
import { request } from "node:https";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { defineResource, withVersion } from "keelson";
import { CustomResourceDefinition, Service } from "keelson/kinds";
import { expect } from "vitest";
import { z } from "zod";
import { awaitAdmission } from "../../src/testing/kit/await-admission.ts";
import { listening } from "./tunnels.ts";
import { eventually } from "./world.ts";

/** An operator whose own namespace is not the test's, and whose cluster-scoped objects have names of their own. */
export const hookedOperator = (w, options = {}) =>
  w.operator({
    name: w.ns,
    webhooks: { local: true, service: { name: "hooks", namespace: "elsewhere" } },
    ...options,
  });

export async function serve(w, operator, options = {}) {
  const running = w.run(operator, options);
  await Promise.race([
    running.done,
    eventually(() => expect(operator.inspect()).toMatchObject({ isReady: true })),
  ]);
  await awaitAdmission(w.admin);
  return running;
}

export function shops({
  v1 = {},
  v2 = {},
  group = `g${randomUUID().slice(0, 8)}.example.com`,
  ...more
} = {}) {
  const names = { kind: "Shop", plural: "shops", scope: "Namespaced" };
  const port = { name: z.string(), port: z.int() };
  const byName = (item) =>
    z
      .array(z.object(item))
      .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] })
      .optional();
  const V1 = defineResource({
    ...names,
    apiVersion: `${group}/v1`,
    spec: z.object({
      host: z.string(),
      legacy: z.string().optional(),
      ports: byName(port),
      free: z.unknown().optional(),
      ...v1,
    }),
    status: z.object({ url: z.string() }),
  });
  const V2 = defineResource({
    ...names,
    apiVersion: `${group}/v2`,
    spec: z.object({
      domains: z.array(z.string()),
      plan: z.string().optional(),
      ports: byName({ ...port, tls: z.boolean().optional() }),
      free: z.unknown().optional(),
      ...v2,
    }),
    status: z.object({ url: z.string(), count: z.int() }),
  });
  const spec = {
    up: (old) => ({ ...old, domains: old.host === undefined ? undefined : [old.host] }),
    down: (hub) => ({ ...hub, host: hub.domains?.[0] }),
  };
  return {
    V1,
    V2,
    group,
    crd: { name: `shops.${group}` },
    Shop: withVersion(V2, { resource: V1, spec, ...more }),
  };
}

/**
 * Shops whose conversion ends with the test. While the API server cannot convert a stored object,
 * it cannot list that kind, and then no namespace of any test can finish its deletion.
 */
export function shopsOf(w, options) {
  const api = shops(options);
  const merge = { spec: { conversion: { strategy: "None", webhook: null } } };
  w.defer(() => w.admin.patch(CustomResourceDefinition, api.crd, { merge }));
  return api;
}

/** A Service that the API server can reach without a cluster network. Like a real one, it leads only to ready replicas. */
export async function serviceTo(w, replicas, isReady = (each) => each.inspect().isReady) {
  let turn = 0;
  const calls = new Map();
  const { port } = await listening(
    w,
    createServer((socket) => {
      const ready = replicas().filter(isReady);
      const chosen = ready[turn++ % ready.length];
      // A release that has no webhooks is ready with no port open.
      const target = chosen?.inspect().ports.webhooks;
      if (target === undefined) return void socket.destroy();
      calls.set(chosen, (calls.get(chosen) ?? 0) + 1);
      const upstream = connect(target, "127.0.0.1");
      for (const [from, to] of [
        [socket, upstream],
        [upstream, socket],
      ])
        from.on("error", () => to.destroy()).pipe(to);
    }),
  );
  await w.admin.apply(Service, {
    metadata: w.key("hooks"),
    spec: { type: "ExternalName", externalName: "localhost" },
  });
  return { calls, webhooks: { port: 0, host: "127.0.0.1", service: { ...w.key("hooks"), port } } };
}

/** Calls a webhook as anybody who can reach its port could. `send` gets the request, and by default ends it. */
export function call(
  operator,
  path,
  { body = "", send = (outgoing) => outgoing.end(body), ...options } = {},
) {
  return new Promise((resolve) => {
    const address = {
      host: "127.0.0.1",
      port: operator.inspect().ports.webhooks,
      path,
      method: "POST",
    };
    const outgoing = request(
      { ...address, agent: false, rejectUnauthorized: false, ...options },
      (response) => {
        const { serialNumber } = response.socket.getPeerCertificate();
        void text(response)
          .catch(() => "")
          .then((answer) => resolve({ code: response.statusCode, body: answer, serialNumber }));
      },
    );
    send(outgoing.on("error", (error) => resolve({ code: 0, body: error.message })));
  });
}

export const reviewOf = (object, more = {}) =>
  JSON.stringify({
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request: { uid: "1", operation: "CREATE", object, ...more },
  });
