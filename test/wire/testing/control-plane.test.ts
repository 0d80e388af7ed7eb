import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { Namespace } from "keelson/kinds";
import { startControlPlane } from "keelson/testing";
import { expect } from "vitest";
import { script } from "../../support/processes.ts";
import { eventually, test } from "../../support/world.ts";
import { processesUsing, scratch } from "../../support/scratch.ts";

test("two start at once, are separate, and leave no folder", async () => {
  const planes = await Promise.all([startControlPlane(), startControlPlane()]);
  try {
    for (const { client } of planes) await client.create(Namespace, { metadata: { name: "same" } });
    const proxy = await planes[0].startFaultProxy();
    expect(existsSync(proxy.kubeconfigPath)).toBe(true);
  } finally {
    await Promise.all(planes.flatMap((plane) => [plane.stop(), plane.stop()]));
  }
  expect(planes.map(({ kubeconfigPath }) => existsSync(dirname(kubeconfigPath)))).toEqual([
    false,
    false,
  ]);
});

test.concurrent("no process or folder outlives an owner that is killed", async ({ w }) => {
  const { env, folder, expectNothingLeft } = scratch(w);
  const owner = w.launch(script('await (await import("keelson/testing")).startControlPlane()'), {
    env,
  });
  await eventually(() => expect(processesUsing(folder)).toHaveLength(3));
  owner.child.kill("SIGKILL");
  await expectNothingLeft();
});

test.concurrent("a failed start shows the end of the server's log", async () => {
  await expect(startControlPlane({ apiServerFlags: ["--no-such-flag"] })).rejects.toThrow(
    /kube-apiserver exited[^]*unknown flag: --no-such-flag/,
  );
});
