import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { keelson, project } from "../../support/cli.ts";
import { httpProxy, socksProxy } from "../../support/tunnels.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent.for([
  ["http", httpProxy],
  ["socks5", socksProxy],
])(
  "a built operator runs jq, a webhook and its page through a %s proxy, with no node_modules",
  async ([scheme, startProxy], { w }) => {
    w.file(
      "operator.ts",
      `${project(w, { type: scheme === "http" ? "module" : "commonjs" })
        .replace(/operator\.controller\([^]*\n\}\);/, "")
        .replace('" });', '", webhooks: { local: true } });')}
class OwnError extends Error { static make = () => new OwnError(); }
operator.mutator(ConfigMap, { namespaces: ["${w.ns}"], mutate: (map) => void (map.data = { by: OwnError.make().constructor.name }) });
operator.monitor(ConfigMap, { jq: ".data.by", onUpdate: ({ item, items = [item] }) => console.log(items.map(({ value }) => value).join()) });`,
    );
    expect(await keelson(w, ["build", "operator.ts", "--out", "out"]).ended).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^Wrote out.main.js/),
    });
    for (const name of ["node_modules", "operator.ts"])
      rmSync(join(w.folder, name), { recursive: true });

    const proxy = await startProxy(w);
    const KUBECONFIG = w.kubeconfig({
      cluster: { "proxy-url": `${String(scheme)}://127.0.0.1:${proxy.port}` },
    });
    const main = (...flags) =>
      w.launch([process.execPath, join(w.folder, "out/main.js"), ...flags], {
        cwd: "/",
        env: { KUBECONFIG },
      });
    const run = main(
      "--namespaces",
      w.ns,
      "--health-port",
      "off",
      "--metrics-port",
      "0",
      "--debug-port",
      "0",
    );
    await eventually(async () =>
      expect(
        (await w.admin.create(ConfigMap, { metadata: { namespace: w.ns, generateName: "a-" } }))
          .data,
        run.stderr,
      ).toEqual({ by: "OwnError" }),
    );
    await eventually(() => expect(run.stdout).toContain("OwnError"));
    const port = await eventually(() => /"debug":(\d+)/.exec(run.stderr)[1]);
    expect(await (await fetch(`http://localhost:${port}/`)).text()).toContain("page.js");
    run.child.kill("SIGTERM");
    expect([
      (await run.ended).code,
      proxy.connections > 0,
      (await main("--wrong").ended).code,
    ]).toEqual([0, true, 2]);
  },
);

test.concurrent(
  "build refuses a file without an operator, and a folder whose files are somebody else's",
  async ({ w }) => {
    project(w);
    w.file("other.ts", "export {};");
    const build = (file, out) => keelson(w, ["build", file, "--out", out]).ended;
    expect(await Promise.all([build("other.ts", "out"), build("operator.ts", ".")])).toMatchObject([
      { code: 1, stderr: expect.stringContaining("export default operator") },
      { code: 1, stderr: expect.stringMatching(/Nothing was written.*package.json/) },
    ]);
  },
);

test.concurrent(
  "an operator runs without the files of the features that it does not use",
  async ({ w }) => {
    project(w);
    w.file(
      "operator.ts",
      `import { createOperator } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
const operator = createOperator({ name: "${w.ns}" });
operator.controller(ConfigMap, {
  owns: [Secret],
  reconcile: async ({ metadata: { name } }, ctx) => void (await ctx.apply(Secret, { metadata: { name } })),
});
export default operator;`,
    );
    await keelson(w, ["build", "operator.ts", "--out", "out"]).ended;
    const out = join(w.folder, "out");
    const features = [
      "external/driver.ts",
      "diagnostics/page/reporter.ts",
      "fleet/member.ts",
      "fleet/runs/visit.ts",
      "manifests/plan.ts",
      "webhook/serving/runtime.ts",
      "jq/worker-source.cjs",
      "@peculiar/x509",
      "cel-js",
      "socks",
    ];
    const maps = readdirSync(out).filter((name) => name.endsWith(".map"));
    const holding = (feature) =>
      maps.filter((name) =>
        JSON.parse(readFileSync(join(out, name), "utf8")).sources.some((source) =>
          source.includes(feature),
        ),
      );
    expect(features.filter((feature) => holding(feature).length === 0)).toEqual([]);
    for (const name of new Set(features.flatMap(holding))) rmSync(join(out, name.slice(0, -4)));

    await w.map("a");
    const flags = ["--namespaces", w.ns, "--health-port", "off", "--metrics-port", "off"];
    const run = w.launch([process.execPath, join(out, "main.js"), ...flags], {
      env: { KUBECONFIG: w.kubeconfig() },
    });
    await eventually(async () =>
      expect(await w.admin.get(Secret, w.key("a")), run.stderr).toBeDefined(),
    );
  },
);

test.concurrent(
  "a second build leaves no outdated file, keeps the order of imports, and sets V8 up on Node 24",
  async ({ w }) => {
    const source = project(w);
    const build = () => keelson(w, ["build", "operator.ts", "--out", "out"]).ended;
    await build();
    const chunks = () =>
      readdirSync(join(w.folder, "out")).filter((name) => name.startsWith("chunk"));
    expect(chunks()).not.toEqual([]);
    w.file("out/notes.txt", "mine");
    w.file("first.ts", 'process.env.GREETING = "set";');
    w.file("second.ts", "export const greeting = process.env.GREETING;");
    w.file("later.ts", 'export { greeting } from "./second.ts";');
    w.file(
      "operator.ts",
      `import "./first.ts";
import { greeting } from "./second.ts";
${source}
if (process.env.REPORT) {
  const later = await import("./later.ts");
  console.log(JSON.stringify([greeting, later.greeting, process.pid, process.execArgv]));
  process.exit();
}`,
    );
    await build();
    expect([chunks(), readFileSync(join(w.folder, "out/notes.txt"), "utf8")]).toEqual([[], "mine"]);

    const run = w.launch([process.execPath, join(w.folder, "out/main.js")], {
      env: { REPORT: "1" },
    });
    const [greeting, later, pid, flags] = JSON.parse((await run.ended).stdout);
    expect([greeting, later, pid, flags.includes("--max-semi-space-size=4")]).toEqual([
      "set",
      "set",
      run.child.pid,
      process.versions.node.startsWith("24."),
    ]);
  },
);
