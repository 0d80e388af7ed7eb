import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { browse } from "../support/browser.ts";
import { keelson, project } from "../support/cli.ts";
import { eventually, test } from "../support/world.ts";

const source = `import { createOperator, defineResource } from "keelson";
import { ConfigMap, Deployment, Secret } from "keelson/kinds";
import * as z from "zod";

const Shop = defineResource({ apiVersion: "example.com/v1", kind: "Shop", plural: "shops", scope: "Namespaced", spec: z.object({ replicas: z.int() }) });
const operator = createOperator({ name: "shop-operator" });
operator.controller(Shop, {
  owns: [ConfigMap, Deployment, Secret],
  manageReady: true,
  backoff: { initialMs: 1_000 },
  paused: ({ metadata }) => metadata.name === "outlet",
  async reconcile({ metadata: { name }, spec: { replicas } }, ctx) {
    const labels = { app: name };
    const template = { metadata: { labels }, spec: { containers: [{ name, image: "shop:1" }] } };
    await ctx.apply(Deployment, { metadata: { name }, spec: { replicas, selector: { matchLabels: labels }, template } });
    if (replicas === 3) throw new Error("cannot reach billing", { cause: new Error("connect ECONNREFUSED 10.0.4.7:443") });
    if (replicas < 4) return;
    const password = "hunter-" + replicas;
    await ctx.apply(Secret, { metadata: { name }, stringData: { password } });
    await ctx.apply(ConfigMap, { metadata: { name }, data: { url: "db://" + password + "@db" } });
    if (replicas === 5) throw new Error("cannot log in with " + password);
  },
});
export default operator;
`;
const shops = ["books", "checkout", "garden", "outlet", "toys"].map((name) =>
  JSON.stringify({
    apiVersion: "example.com/v1",
    kind: "Shop",
    metadata: { name },
    spec: { replicas: 1 },
  }),
);

test("under keelson dev the page has errors with their lines, changed values and reloads, and no Secret's value", async ({
  w,
}) => {
  project(w);
  // It has a folder of its own, as kubectl's cache would otherwise cause reloads.
  const cwd = join(w.folder, "shop");
  mkdirSync(cwd);
  w.file("shop/package.json", '{ "type": "module" }');
  w.file("shop/operator.ts", source);
  w.file("shop/shops.yaml", shops.join("\n---\n"));
  const run = keelson(w, ["dev", "operator.ts", "--workloads", "--samples", "shops.yaml"], { cwd });
  w.defer(() => run.child.kill("SIGINT") && run.ended);
  await eventually(() => expect(run.stdout, run.stderr).toContain("The live page"), 120_000);
  const config = /--kubeconfig "([^"]+)"/.exec(run.stdout)[1];
  const port = /localhost:(\d+)/.exec(run.stdout)[1];
  const { page, shows, texts, choose, screenshot } = await browse(w, { port, height: 720 });
  const scale = (replicas) =>
    w.kubectl(
      ["patch", "shop", "checkout", "--type=merge", "-p", JSON.stringify({ spec: { replicas } })],
      { config },
    );
  const sent = [];
  page.on("response", (response) => sent.push(response.text().catch(() => "")));

  await choose("checkout");
  await shows("#children", /ready\s+Deployment default\/checkout/);
  await scale(3);
  await shows("#runs", "spec.replicas: 1 → 3");
  await shows(
    "#findings",
    /failed \d times in a row\s+cannot reach billing\nCaused by: connect ECONNREFUSED \S+\s+at operator.ts:16/,
  );
  await shows("#next-run", /The next run is in \d+ s/);
  await shows("#runs", /like the run before it|like the \d runs before it/);
  await screenshot("failing");

  await scale(4);
  await shows("#runs", "created Secret default/checkout");
  await scale(5);
  await shows("#findings", "cannot log in with [hidden]");
  await shows(
    "#runs",
    /data.password\n[^]*data.url: "db:\/\/\[hidden\]@db" → "db:\/\/\[hidden\]@db"/,
  );
  expect((await Promise.all(sent)).join()).not.toMatch(/hunter|aHVudGVy/);

  w.file("shop/operator.ts", source.replace('"hunter-"', '"second-"'));
  await shows(
    "#runs",
    /Trigger\s+start[^]*data.url: "db:\/\/\[hidden\]@db" → "db:\/\/\[hidden\]@db"/,
  );
  expect((await Promise.all(sent)).join()).not.toMatch(/hunter|second-/);

  w.file("shop/shops.yaml", shops[0].replace('"replicas":1', '"replicas":"many"'));
  await shows("#notices", /shops.yaml.* was not applied/);
  w.file("shop/shops.yaml", shops[0]);
  w.file("shop/operator.ts", `${source}const = ;`);
  await shows("#notices", /The operator has stopped[^]*operator.ts:25:\d+/);
  await screenshot("syntax-error");
  await page.reload();
  await shows("#notices", /operator.ts:25:\d+/);
  // It loads for as long as the file is not there.
  const held = `import { existsSync } from "node:fs";
    process.on("uncaughtException", () => {});
    setTimeout(() => { throw new Error("It has a handler, so this stops nothing"); });
    while (!existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 50));`;
  w.file("shop/operator.ts", source + held);
  await shows("#notices", "Reloading");
  w.file("shop/go", "");
  await shows("#notices", /^$/);
  await shows("#findings", "cannot log in");
  expect([await texts("h2"), await texts("#notices")]).toEqual([["default/checkout"], [""]]);
});
