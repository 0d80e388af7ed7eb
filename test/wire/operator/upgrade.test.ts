import { join } from "node:path";
import { ConfigMap, Lease, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { root, script } from "../../support/processes.ts";
import { buildRelease } from "../../support/release.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const releases = ["4f1df93"];

/** The same program runs on each release. Its working folder decides which `keelson` it imports. */
const program = `
  import { createOperator, defineKind, shutdownSignal } from "keelson";
  import { ConfigMap, Secret } from "keelson/kinds";
  const Widget = defineKind(${JSON.stringify({ ...Widget, definition: undefined })});
  const operator = createOperator({ name: "shop", namespaces: [process.env.NS], leaderElection: true });
  operator.controller(Widget, {
    owns: [ConfigMap, Secret],
    finalizer: { name: "example.com/shop", cleanUp: ({ metadata }) => console.log("cleaned", metadata.name) },
    async reconcile({ metadata: { name }, spec }, ctx) {
      const data = Object.fromEntries(spec.text.split(",").map((key) => [key, "1"]));
      for (let index = 0; index < spec.size; index++)
        await ctx.apply(ConfigMap, { metadata: { name: name + index }, data });
      await ctx.apply(Secret, { metadata: { name }, stringData: data });
      await ctx.prune(ConfigMap);
      ctx.setStatus({ note: spec.text });
    },
  });
  await operator.run({ signal: shutdownSignal() });
`;

test.for(releases)("what %s stored is repaired, pruned and cleaned up", async (commit, { w }) => {
  const start = (cwd) => w.launch(script(program), { cwd, env: { NS: w.ns } });
  const notes = (expected) =>
    eventually(async () =>
      expect(
        (await w.admin.list(Widget, { namespace: w.ns })).map(({ status }) => status?.note),
      ).toEqual(expected),
    );
  for (const name of ["a", "b"]) await w.widget(name, { size: 2, text: "kept,old" });
  const old = start(await buildRelease(commit, join(w.folder, "release")));
  await notes(["kept,old", "kept,old"]);
  old.child.kill("SIGTERM");
  expect((await old.ended).code).toBe(0);
  const { uid } = (await w.admin.get(ConfigMap, w.key("a0"))).metadata;

  await w.edit(ConfigMap, "a0", { data: { kept: "drift", theirs: "1" } });
  await w.edit(Widget, "a", { spec: { size: 1, text: "kept" } });
  await w.admin.delete(Widget, w.key("b"));
  const current = start(root);
  await notes(["kept"]);
  const child = await w.admin.get(ConfigMap, w.key("a0"));
  expect([child.metadata.uid, child.data]).toEqual([uid, { kept: "1", theirs: "1" }]);
  expect(await w.admin.get(ConfigMap, w.key("a1"))).toBeUndefined();
  expect((await w.admin.get(Secret, w.key("a"))).data).toEqual({ kept: btoa("1") });
  expect(current.stdout).toBe("cleaned b\n");
  expect(await w.admin.list(Lease, { namespace: w.ns })).toMatchObject([
    { spec: { leaseTransitions: 1 } },
  ]);
});
