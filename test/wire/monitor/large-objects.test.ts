import { expect } from "vitest";
import { largeSource } from "../../support/large-source.ts";
import { script } from "../../support/processes.ts";
import { eventually, test } from "../../support/world.ts";

test.for([true, false])(
  "400 ConfigMaps of 900 KB sync and relist within a 128 MB heap and 300 MB in all (streamed: %s)",
  async (streams, { w }) => {
    const source = await largeSource(w, { count: 400, bytes: 900_000, streams });
    const program = `import { readFileSync } from "node:fs";
    import { connect, monitor } from "keelson";
    const client = await connect();
    const peak = () => process.platform === "linux" ? Number(/VmHWM:\\s+(\\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]) : process.resourceUsage().maxRSS;
    const names = monitor("cm", { client, namespaces: [client.namespace], keepObjects: false, select: (map) => map.metadata.name });
    for await (const _update of names) console.log(JSON.stringify([names.stats().count, peak() * 1024]));`;
    const run = w.launch(script(program, "--max-old-space-size=128"), {
      env: { KUBECONFIG: source.kubeconfig },
    });
    await eventually(
      () => expect([run.json().length, source.watches.size]).toEqual([1, 1]),
      80_000,
    );
    source.addUnseen("new");
    await eventually(() => expect(run.json().map(([count]) => count)).toEqual([400, 401]), 80_000);
    expect(run.json()[1][1]).toBeLessThan(300e6);
  },
);
