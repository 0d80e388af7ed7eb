import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { ownWorld } from "../../support/own-plane.ts";
import { script } from "../../support/processes.ts";
import { eventually, times } from "../../support/world.ts";

test(
  "400 ConfigMaps of 900 KB sync and relist within a 128 MB heap and 300 MB in all",
  { timeout: 600_000 },
  async ({ onTestFinished }) => {
    // On a server of its own, as 360 MB would slow every other test of the shared one.
    const w = await ownWorld();
    onTestFinished(() => w.end());
    const data = { big: "x".repeat(900_000) };
    await times(400, (index) => w.admin.create(ConfigMap, { metadata: w.key(`m${index}`), data }));
    const program = `import { readFileSync } from "node:fs";
    import { connect, monitor } from "keelson";
    const client = await connect();
    const peak = () => process.platform === "linux" ? Number(/VmHWM:\\s+(\\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]) : process.resourceUsage().maxRSS;
    const names = monitor("cm", { client, namespaces: [client.namespace], keepObjects: false, select: (map) => map.metadata.name });
    for await (const _update of names) console.log(JSON.stringify([names.stats().count, peak() * 1024]));`;
    const run = w.launch(script(program, "--max-old-space-size=128"), {
      env: { KUBECONFIG: w.proxy.kubeconfigPath },
    });
    await eventually(
      () => expect([run.json().length, w.proxy.open(w.isWatch).length]).toEqual([1, 1]),
      200_000,
    );
    w.proxy.freeze({ verb: "watch" });
    await w.map("new");
    w.proxy.forceRelist();
    await eventually(() => expect(run.json().map(([count]) => count)).toEqual([400, 401]), 200_000);
    expect(run.json()[1][1]).toBeLessThan(300e6);
  },
);
