import { ConfigMap, Pod, PodDisruptionBudget } from "keelson/kinds";
import { expect } from "vitest";
import { test } from "../../support/world.ts";

async function pod(w) {
  await w.token("default");
  await w.admin.create(Pod, {
    metadata: { ...w.key("a"), labels: { app: "a" } },
    spec: { containers: [{ name: "a", image: "a" }] },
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
  "request sends any request, and refuses a path that could leave the server",
  async ({ w }) => {
    const path = `/api/v1/namespaces/${w.ns}/configmaps`;
    expect(await w.client.request({ method: "GET", path: "/version" })).toMatchObject({
      major: "1",
    });
    expect(await w.client.request({ method: "GET", path: "/livez" })).toBe("ok");
    await w.client.request({
      method: "POST",
      path,
      body: "metadata: { name: a }",
      contentType: "application/yaml",
    });
    await w.client.request({
      method: "PATCH",
      path: `${path}/a`,
      query: { fieldManager: "a&dryRun=All" },
      body: { data: { a: "é" } },
    });
    expect((await w.admin.get(ConfigMap, w.key("a"))).data).toEqual({ a: "é" });
    await expect(w.client.request({ method: "GET", path: `${path}/b` })).rejects.toMatchObject({
      reason: "NotFound",
    });
    const secret = {
      method: "POST",
      path: path.replace("configmaps", "secrets"),
      body: { metadata: { name: "hunter2!" } },
    };
    await expect(w.client.request(secret)).rejects.not.toThrow("hunter2");

    const sent = w.proxy.requests().length;
    for (const bad of [
      "version",
      "https://127.0.0.1/",
      "//127.0.0.1/",
      "/a/../b",
      "/a/%2E%2e",
      "/a/..%2fb",
      "/\\a",
      "/a b",
      "/a#b",
      "/a\r\nb: c",
      undefined,
    ])
      await expect(w.client.request({ method: "GET", path: bad })).rejects.toThrow(
        "is not a path on the API server",
      );
    expect(w.proxy.requests()).toHaveLength(sent);
  },
);
