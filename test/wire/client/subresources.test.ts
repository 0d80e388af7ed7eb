import { createServer } from "node:https";
import { Node, Pod, PodDisruptionBudget } from "keelson/kinds";
import { expect } from "vitest";
import { listening } from "../../support/tunnels.ts";
import { eventually, test } from "../../support/world.ts";

async function pod(w, spec = {}) {
  await w.token("default");
  await w.admin.create(Pod, {
    metadata: { ...w.key("a"), labels: { app: "a" } },
    spec: { containers: [{ name: "a", image: "a" }], ...spec },
  });
}

test.concurrent(
  "a disruption budget refuses an eviction at once, and without it the Pod goes",
  async ({ w }) => {
    await pod(w);
    await w.admin.patch(Pod, w.key("a"), {
      merge: { status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] } },
      subresource: "status",
    });
    await w.admin.create(PodDisruptionBudget, {
      metadata: w.key("a"),
      spec: { minAvailable: 1, selector: { matchLabels: { app: "a" } } },
    });
    await expect(w.client.evict(w.key("a"))).rejects.toMatchObject({
      code: 429,
      resource: "pods/eviction",
    });
    expect(w.proxy.requests({ verb: "create" })).toHaveLength(1);
    await w.admin.delete(PodDisruptionBudget, w.key("a"));
    await w.client.evict(w.key("a"), { dryRun: true });
    expect(await w.admin.get(Pod, w.key("a"))).toBeDefined();
    await w.client.evict(w.key("a"));
    expect(await w.admin.get(Pod, w.key("a"))).toBeUndefined();
  },
);

test.concurrent("createToken gives a token for the audience", async ({ w }) => {
  await w.token("a");
  const { token, expirationTimestamp } = await w.client.createToken(w.key("a"), {
    audiences: ["vault"],
    expirationSeconds: 600,
  });
  const { aud, exp, iat } = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
  expect([aud, exp - iat, Date.parse(expirationTimestamp)]).toEqual([
    ["vault"],
    600,
    expect.closeTo(exp * 1_000, -4),
  ]);
});

test.concurrent(
  "logs come line by line through the API server, and leaving the loop ends the request",
  async ({ w }) => {
    const kubelet = await listening(
      w,
      createServer({ cert: w.plane.cert, key: w.plane.key }, ({ url }, response) => {
        const bytes = Buffer.from(`${url}\né\n${"x".repeat(1_500_000)}\nlast`);
        const middle = bytes.indexOf("é") + 1;
        response.write(bytes.subarray(0, middle), () =>
          response[url.includes("follow") ? "write" : "end"](bytes.subarray(middle)),
        );
      }),
    );
    const status = {
      addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
      daemonEndpoints: { kubeletEndpoint: { Port: kubelet.port } },
    };
    await w.admin.create(Node, { metadata: { name: w.ns }, status });
    w.defer(() => w.admin.delete(Node, { name: w.ns }));
    await pod(w, { nodeName: w.ns });
    const read = async (options, count) => {
      const lines = [];
      for await (const line of w.client.logs(w.key("a"), options))
        if (lines.push(line.length > 999 ? line.length : line) === count) break;
      return lines;
    };
    expect(await read({ tailLines: 0 })).toEqual([
      `/containerLogs/${w.ns}/a/a?tailLines=0`,
      "é",
      2 ** 20,
      1_500_000 - 2 ** 20,
      "last",
    ]);
    expect(await read({ follow: true }, 2)).toHaveLength(2);
    await eventually(() => expect(w.proxy.open()).toEqual([]));
    await expect(read({ container: "b&follow=true" })).rejects.toMatchObject({ code: 400 });
  },
);
