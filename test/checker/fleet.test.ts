import { createOperator } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { checkOperator } from "keelson/testing";
import { expect } from "vitest";
import { labels } from "../support/fleet.ts";
import { testOnFreePlane } from "../support/free-plane.ts";
import { Widget } from "../support/widget.ts";

const test = testOnFreePlane();
const sample = {
  apiVersion: Widget.apiVersion,
  kind: "Widget",
  metadata: { name: "a" },
  spec: { size: 2 },
};
const child = ({ spec }) => ({ metadata: { name: "a" }, data: { size: `${spec.size}` } });
/** Its data would lead elsewhere, were it used. */
const secret = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "edge", labels },
  stringData: { kubeconfig: "unused" },
};

async function findings(plane, { only, controller }) {
  const operator = () => {
    const made = createOperator({ name: "fleet" });
    made.controller(Widget, controller(made.clusters({ labels })));
    return made;
  };
  const result = await checkOperator({ plane, operator, samples: [secret, sample], only });
  expect(await plane.client.list(Secret, { namespace: "default" })).toEqual([]);
  return result.findings.map(({ message }) => message);
}

test("cut-off finds a reconciler that notes a failed cluster as done", async ({ plane }) => {
  const controller = (fleet) => ({
    owns: [{ kind: ConfigMap, in: fleet }],
    async reconcile(widget, ctx) {
      const clusters = await ctx.clusters(fleet);
      if (widget.status?.size === widget.spec.size) return;
      await Promise.allSettled(clusters.map((cluster) => cluster.apply(ConfigMap, child(widget))));
      ctx.setStatus({ size: widget.spec.size });
    },
  });
  expect(await findings(plane, { only: "cut-off:edge:0", controller })).toEqual([
    expect.stringMatching(/edge was unreachable[^]*ConfigMap default\/a in edge: is missing/),
  ]);
});

test("a right that a cluster does not grant is a finding", async ({ plane }) => {
  const controller = (fleet) => ({
    async reconcile(widget, ctx) {
      for (const { client } of await ctx.clusters(fleet)) await client.list(ConfigMap);
    },
  });
  expect(await findings(plane, { only: "permissions", controller })).toEqual([
    expect.stringContaining('cannot list resource "configmaps"'),
  ]);
});

test("the samples of a controller with in go to the other cluster, where its writes get faults", async ({
  plane,
}) => {
  const controller = (isRight) => (fleet) => ({
    in: fleet,
    owns: [ConfigMap],
    async reconcile(widget, ctx) {
      if (!isRight && (await ctx.get(ConfigMap, { name: "first" }))) return;
      await ctx.apply(ConfigMap, { metadata: { name: "first" } });
      await ctx.apply(ConfigMap, child(widget));
    },
  });
  expect(await findings(plane, { only: "cut-off:edge:0", controller: controller(true) })).toEqual(
    [],
  );
  expect(await findings(plane, { only: "crash:1", controller: controller(false) })).toEqual([
    expect.stringContaining("which created ConfigMap default/first in edge"),
  ]);
});
