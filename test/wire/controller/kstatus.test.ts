import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readiness, TerminalError, toCrd } from "keelson";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { needsOf } from "../../../src/testing/kit/install.ts";
import { controlled } from "../../support/controlled.ts";
import { helmIn } from "../../support/helm.ts";
import { serve, hookedOperator, shopsOf } from "../../support/webhooks.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

const sized = z.object({ size: z.int() });
const typesOf = ({ status }) => status?.conditions?.map(({ type, status: is }) => `${type}=${is}`);

function operatorOf(w, Thing, options) {
  const operator = w.operator();
  operator.controller(Thing, {
    manageReady: true,
    reconcile({ spec }) {
      if (spec.size > 5) throw new TerminalError("It is too large", { reason: "TooLarge" });
    },
    ...options,
  });
  return operator;
}

test.concurrent(
  "Helm 4 waits for an object's first run, and fails on a spec that the operator refuses",
  async ({ w }) => {
    const Thing = uniqueResource(sized);
    const operator = operatorOf(w, Thing);
    await installCrds(w.admin, operator.requirements({ namespace: w.ns }).crds);
    mkdirSync(join(w.folder, "chart/templates"), { recursive: true });
    writeFileSync(
      join(w.folder, "chart/Chart.yaml"),
      "{ apiVersion: v2, name: a, version: 1.0.0 }",
    );
    writeFileSync(
      join(w.folder, "chart/templates/a.yaml"),
      `apiVersion: ${Thing.apiVersion}\nkind: Thing\nmetadata:\n  name: a\nspec:\n  size: {{ .Values.size }}\n`,
    );
    const helm = await helmIn(w, "4.2.0");
    const upgrade = (size, timeout) =>
      helm(`upgrade --install a ./chart --wait --timeout ${timeout} --set size=${size}`);
    const stored = () => w.admin.get(Thing, w.key("a"));

    await expect(upgrade(1, "3s")).rejects.toThrow(/InProgress/);
    expect(readiness(await stored()).state).toBe("progressing");
    w.run(operator);
    await upgrade(2, "60s");
    await expect(upgrade(9, "5s")).rejects.toThrow(/Failed/);
    expect([typesOf(await stored()), readiness(await stored())]).toEqual([
      ["Ready=False", "Stalled=True"],
      { state: "failed", message: "It is too large" },
    ]);
    await upgrade(3, "60s");
    expect([typesOf(await stored()), (await stored()).status.observedGeneration]).toEqual([
      ["Ready=True"],
      4,
    ]);
  },
);

test.for([
  [{}, { observedGeneration: -1 }],
  [{ manageReady: false }, undefined],
  [{ labels: { a: "1" } }, undefined],
  [{ namespaceLabels: { a: "1" } }, undefined],
  [{ when: () => true }, undefined],
  [{}, undefined, { status: z.object({ observedGeneration: z.int() }) }],
  [{}, undefined, { validations: [{ rule: "!has(self.status) || has(self.status.conditions)" }] }],
])("the default status with %j is %j (%#)", ([options, expected, definition], { w }) => {
  const operator = operatorOf(w, uniqueResource(sized, definition), options);
  const [{ schema }] = operator.requirements({ namespace: w.ns }).crds[0].spec.versions;
  expect(schema.openAPIV3Schema.properties.status.default).toEqual(expected);
});

test.concurrent(
  "with a CRD that lacks observedGeneration, it works and warns once",
  async ({ w }) => {
    const Thing = uniqueResource(sized);
    const crd = toCrd(Thing);
    delete crd.spec.versions[0].schema.openAPIV3Schema.properties.status.properties
      .observedGeneration;
    await installCrds(w.admin, [crd]);
    for (const name of ["a", "b"])
      await w.admin.create(Thing, { metadata: w.key(name), spec: { size: 1 } });
    const operator = operatorOf(w, Thing);
    w.run(operator);
    await w.settled(operator);
    await w.edit(Thing, "a", { metadata: { labels: { a: "1" } } });
    await eventually(() => expect(operator.explain(w.key("a")).runs).toHaveLength(2));
    await w.settled(operator);
    expect((await w.admin.list(Thing, { namespace: w.ns })).map(typesOf)).toEqual([
      ["Ready=True"],
      ["Ready=True"],
    ]);
    expect(w.logs.problems().map(({ msg }) => msg)).toEqual([
      expect.stringMatching(/lacks status.observedGeneration/),
    ]);
    expect([w.proxy.requests(isWrite).length, await w.events()]).toEqual([2, []]);
  },
);

test.concurrent(
  "every API version shows observedGeneration, with no help from the converters",
  async ({ w }) => {
    const status = { up: ({ url }) => ({ url }), down: ({ url }) => ({ url }) };
    const { Shop, V1 } = shopsOf(w, { status, storage: true });
    const operator = hookedOperator(w);
    operator.controller(Shop, { manageReady: true, reconcile() {} });
    await installCrds(w.admin, needsOf(operator, {}).crds);
    await serve(w, operator);
    await eventually(() => w.admin.create(V1, { metadata: w.key("a"), spec: { host: "a" } }));
    await eventually(async () =>
      expect((await w.admin.get(V1, w.key("a"))).status.observedGeneration).toBe(1),
    );
    const { metadata, status: stored } = await w.admin.get(V1, w.key("a"));
    expect([metadata.annotations, stored.conditions[0].status]).toEqual([undefined, "True"]);
  },
);

test.concurrent("the status says that a deletion is held, and why", async ({ w }) => {
  const endings = {
    throws: () => Promise.reject(new RangeError("hunter2")),
    waits: () => ({ requeueAfterMs: 60_000 }),
  };
  const { operator, stored } = controlled(w, {
    manageReady: true,
    finalizer: { name: "example.com/a", cleanUp: ({ metadata }) => endings[metadata.name]() },
  });
  for (const [name, reason, message] of [
    ["throws", "CleanUpFailed", /^Deletion is held, .* failed with RangeError/],
    ["waits", "Deleting", /^Deletion is held until/],
  ]) {
    await w.widget(name);
    await w.settled(operator);
    expect(typesOf(await stored(name))).toEqual(["Ready=True"]);
    await w.admin.delete(Widget, w.key(name));
    await w.settled(operator);
    expect((await stored(name)).status.conditions).toMatchObject([
      { status: "False", reason, message: expect.stringMatching(message) },
    ]);
  }
});

test.concurrent(
  "a run that times out, or throws after it has set Ready, is not ready",
  async ({ w }) => {
    const { stored } = controlled(w, {
      manageReady: true,
      timeoutMs: 500,
      async reconcile({ metadata }, ctx) {
        ctx.setCondition({ type: "Ready", status: "True", reason: "Early" });
        if (metadata.name === "throws") throw new RangeError("late");
        await new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
      },
    });
    for (const [name, error] of [
      ["throws", "RangeError"],
      ["slow", "TimeoutError"],
    ]) {
      await w.widget(name);
      await eventually(async () =>
        expect((await stored(name)).status?.conditions).toMatchObject([
          { status: "False", message: expect.stringContaining(error) },
        ]),
      );
    }
  },
);
