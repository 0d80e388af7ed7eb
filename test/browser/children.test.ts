import { anyKind } from "keelson";
import { ConfigMap, Deployment, Job, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { browseOperator, shown } from "../support/browser.ts";
import { cutOff, spreading, testWithEdge } from "../support/fleet.ts";
import { recordSystem } from "../support/records.ts";
import { times } from "../support/world.ts";

const test = testWithEdge();

test.concurrent(
  "a run shows what it read, what was missing, and what each write did",
  async ({ w }) => {
    await w.widget("a");
    const { shows, choose } = await shown(w, {
      owns: [ConfigMap, Deployment],
      reads: [Secret],
      backoff: { initialMs: 600_000, maxMs: 600_000 },
      async reconcile({ metadata: { name, namespace } }, ctx) {
        await ctx.get(Secret, { name: "login" });
        await ctx.client.list(Job, { namespace });
        await ctx.apply(ConfigMap, { metadata: { name } });
        await ctx.apply(Deployment, { metadata: { name }, spec: {} });
      },
    });
    await choose("a");
    await shows("#runs", `Secret ${w.ns}/login not found\nlist Job ${w.ns}/*`);
    await shows(
      "#runs",
      `created ConfigMap ${w.ns}/a\nrefused Deployment ${w.ns}/a (patch: Invalid)`,
    );
    await w.admin.create(Secret, { metadata: w.key("login") });
    await shows("#runs", /Read\s+Secret \S+login\s*\n[^]*Secret \S+login not found/);
  },
);

test.concurrent(
  "in a narrow window every child can be read, the failed one first",
  async ({ w }) => {
    const prefix = "a-long-name-that-a-narrow-window-must-not-cut";
    await w.widget("a");
    const labels = { a: "a" };
    const template = { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } };
    const { operator, page, shows, texts, choose, screenshot } = await shown(
      w,
      {
        owns: [ConfigMap, Deployment],
        async reconcile(_widget, ctx) {
          await times(60, (index) =>
            ctx.apply(ConfigMap, { metadata: { name: `${prefix}-${index}` } }),
          );
          await ctx.apply(Deployment, {
            metadata: { name: "zz-last" },
            spec: { selector: { matchLabels: labels }, template },
          });
        },
      },
      { width: 360 },
    );
    await w.settled(operator);
    const message = "The rollout has timed out.\nIts second line";
    const conditions = [
      { type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded", message },
    ];
    await w.admin.patch(Deployment, w.key("zz-last"), {
      subresource: "status",
      merge: { status: { observedGeneration: 1, conditions } },
    });
    await screenshot("narrow-list");
    await choose("a");
    await shows(
      "#children li:first-child",
      /failed\s+Deployment \S+zz-last\s+The rollout has timed out.\nIts second line/,
    );
    await screenshot("narrow");
    const first = await texts("#children li");
    await page.click("#children a:has-text('Next')");
    await shows("#children .pager", "51–61 of 61");
    expect(new Set([...first, ...(await texts("#children li"))]).size).toBe(61);
    const overflowing = await page.$$eval("html, main, main *", (all) =>
      all
        .filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth > 0)
        .map((each) => each.outerHTML),
    );
    expect(overflowing).toEqual([]);
    await page.click(".back");
    await page.waitForSelector("#filter");
  },
);

test.concurrent("children of any kind and in other systems are there", async ({ w }) => {
  await w.widget("a");
  const system = recordSystem();
  const Record = system.type();
  const { shows, choose, texts } = await shown(w, {
    owns: [anyKind, Record],
    async reconcile(_widget, ctx) {
      await ctx.applyAll([
        { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "robot" } },
      ]);
      await ctx.manage(Record, { value: "hunter2" }, { key: "www" });
    },
  });
  await choose("a");
  await shows("#children", `ServiceAccount ${w.ns}/robot`);
  await shows("#children", "example.com/record www in another system, with the ID id-1");
  await shows("#runs", /created example.com\/record www\s+Keelson's inventory of the children/);
  expect((await texts("#runs")).join()).not.toContain("ControllerRevision");
});

test.concurrent(
  "children in another cluster are there, and so is the wait for that cluster",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await w.widget("a");
    const { operator } = spreading(w, { debug: { port: 0 } });
    const { shows, choose, screenshot } = await browseOperator(w, operator);
    await choose("a");
    await shows("#children", `ConfigMap ${w.ns}/a in ${w.ns}/edge`);
    await shows("#runs", `created ConfigMap ${w.ns}/a in ${w.ns}/edge`);
    cutOff(proxy);
    await shows("#notices", `The cluster ${w.ns}/edge is unreachable`);
    await shows(
      "#findings",
      new RegExp(`Waiting for a cluster\\s+The cluster ${w.ns}/edge is unreachable`),
    );
    await shows("#children", /failed\s+Cluster /);
    await screenshot("cluster");
  },
);
