import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { keelson, project } from "../../support/cli.ts";
import { httpProxy, socksProxy } from "../../support/tunnels.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent.for([
  ["http", httpProxy],
  ["socks5", socksProxy],
])(
  "a built operator runs jq and a webhook through a %s proxy, with no node_modules",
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
    expect([
      readdirSync(join(w.folder, "out")),
      statSync(join(w.folder, "out/main.js")).size < 4e6,
    ]).toEqual([["main.js", "main.js.map", "package.json"], true]);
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
    const run = main("--namespaces", w.ns, "--health-port", "off", "--metrics-port", "0");
    await eventually(async () =>
      expect(
        (await w.admin.create(ConfigMap, { metadata: { namespace: w.ns, generateName: "a-" } }))
          .data,
        run.stderr,
      ).toEqual({ by: "OwnError" }),
    );
    await eventually(() => expect(run.stdout).toContain("OwnError"));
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
