import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap } from "keelson/kinds";
import { withContender, type Contender } from "./contender.js";
import { checkout } from "./programs.js";
import { freshNamespace, type Setting } from "./setting.js";

/** The log line of a hook's output has the type of its binding as `event`. */
async function withHook(
  { kubeconfig }: Setting,
  { binding, body }: { binding: object; body: string },
  measure: (contender: Contender) => Promise<void>,
): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "keelson-bench-"));
  const config = JSON.stringify({ configVersion: "v1", kubernetes: [binding] });
  writeFileSync(
    join(folder, "hook.sh"),
    `#!/bin/bash\nif [ "$1" = --config ]; then echo '${config}'; else ${body}; fi\n`,
    { mode: 0o755 },
  );
  const program = [
    process.execPath,
    join(checkout, "dist/cli/main.js"),
    "hooks",
    folder,
    "--listen-port=0",
    "--listen-address=127.0.0.1",
  ];
  await withContender(
    { program, env: { KUBECONFIG: kubeconfig, PATH: process.env.PATH ?? "" } },
    measure,
  ).finally(() => rmSync(folder, { recursive: true }));
}

export async function measureHooks(setting: Setting): Promise<void> {
  const { client, sizes, record } = setting;
  const pods = { kind: "Pod", jqFilter: ".status.phase", keepFullObjectsInMemory: false };
  await withHook(
    setting,
    { binding: pods, body: 'grep -o filterResult "$BINDING_CONTEXT_PATH" | wc -l' },
    async (contender) => {
      assert.equal((await contender.until("kubernetes")).msg, String(sizes.pods));
      await sleep(1_000);
      record(
        "Hook on all Pods, filter results only: peak RSS, MiB",
        "keelson",
        contender.usage().peakMiB,
      );
    },
  );

  const namespace = await freshNamespace(client);
  const runs = Math.ceil(sizes.updates / 5);
  await withHook(
    setting,
    {
      binding: { kind: "ConfigMap", namespace: { nameSelector: { matchNames: [namespace] } } },
      body: "echo ran",
    },
    async (contender) => {
      await contender.until("kubernetes");
      const before = contender.usage().cpuMs;
      for (let index = 0; index < runs; index++) {
        await client.apply(ConfigMap, {
          metadata: { namespace, name: "a" },
          data: { index: String(index) },
        });
        await contender.until("kubernetes");
      }
      record(
        "Hook: our own CPU for a run, us",
        "keelson",
        ((contender.usage().cpuMs - before) * 1_000) / runs,
      );
    },
  );
}
