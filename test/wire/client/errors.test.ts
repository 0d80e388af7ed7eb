import { ApiError, defineKind } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "errors name the verb and the resource, and never quote a Secret",
  async ({ w }) => {
    const invalid = await w.client
      .create(ConfigMap, { metadata: w.key("NOT_VALID") })
      .catch((error) => error);
    expect(invalid).toBeInstanceOf(ApiError);
    expect(invalid).toMatchObject({
      code: 422,
      reason: "Invalid",
      causes: [{ field: "metadata.name" }],
      message: expect.stringContaining(`create configmaps "NOT_VALID" in namespace ${w.ns}`),
    });
    for (const apiVersion of ["none.example.com/v1", "apps/v1"]) {
      await expect(
        w.client.get(defineKind({ ...Widget, apiVersion }), w.key("a")),
      ).rejects.toMatchObject({ reason: "KindNotServed" });
    }
    const echoed = (kind) =>
      w.client
        .apply(kind, { metadata: w.key("s"), data: { a: ["hunter2"] } })
        .catch((error) => JSON.stringify([error.stack, error]));
    expect(await echoed(ConfigMap)).toContain("hunter2");
    expect(await echoed(Secret)).not.toContain("hunter2");
  },
);

test.concurrent(
  "Retry-After is honoured, other failures are not retried, and a warning is logged once",
  async ({ w }) => {
    w.proxy.inject(
      { name: "a" },
      {
        type: "answer",
        code: 429,
        body: "Too many requests",
        headers: { "retry-after": "1" },
        times: 1,
      },
    );
    w.proxy.inject({ name: "b" }, { type: "answer", code: 500 });
    await w.client.get(ConfigMap, w.key("a"));
    const [first, second] = w.proxy.requests({ name: "a" });
    expect(second.at - first.at).toBeGreaterThan(990);
    await expect(w.client.get(ConfigMap, w.key("b"))).rejects.toMatchObject({ code: 500 });
    expect(w.proxy.requests({ name: "b" })).toHaveLength(1);
    for (const name of "xy")
      await w.client.create(ConfigMap, { metadata: w.key(name), surplus: 1 });
    expect(w.logs.matching(/unknown field "surplus"/)).toHaveLength(1);
  },
);

test.concurrent("every request ends at its timeout, its signal or the close", async ({ w }) => {
  w.proxy.inject({ verb: "get" }, { type: "hold" });
  w.proxy.inject({ verb: "list" }, { type: "stall", afterBytes: 10 });
  await expect(w.client.get(ConfigMap, w.key("a"), { timeoutMs: 100 })).rejects.toMatchObject({
    code: 0,
    reason: "Timeout",
  });
  await expect(w.client.list(ConfigMap, { namespace: w.ns, timeoutMs: 300 })).rejects.toMatchObject(
    { reason: "Timeout" },
  );
  await expect(
    w.client.get(ConfigMap, w.key("a"), { signal: AbortSignal.timeout(50) }),
  ).rejects.toMatchObject({ name: "TimeoutError" });
  const pending = Promise.allSettled(
    Array.from({ length: 100 }, () => w.client.get(ConfigMap, w.key("a"))),
  );
  await eventually(() => expect(w.proxy.open()).toHaveLength(64));
  await w.client.close();
  expect(new Set((await pending).map(({ reason }) => reason.message))).toEqual(
    new Set(["The client is closed"]),
  );
  await eventually(() => expect(w.proxy.open()).toEqual([]));
});
