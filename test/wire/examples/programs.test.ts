import { ConfigMap, Pod } from "keelson/kinds";
import { expect } from "vitest";
import { checkPolicy } from "../../../examples/policy-checker/checker.ts";
import { eventually, test } from "../../support/world.ts";
import { deployedPod } from "../../support/cli.ts";

test.concurrent("the policy checker and the Pod phases examples work", async ({ w }) => {
  const stopping = new AbortController();
  const checking = checkPolicy(w.client, stopping.signal);
  const phases = w.launch([process.execPath, "--import", "tsx", "examples/pod-phases/main.ts"]);
  await eventually(() => expect(phases.stdout).toBe("0 pods\n"));
  await w.admin.create(Pod, deployedPod(w.key("loose"), "a:latest"));
  await w.admin.create(Pod, deployedPod(w.key("pinned"), `a@sha256:${"0".repeat(64)}`));
  await eventually(async () =>
    expect((await w.admin.get(ConfigMap, w.key("policy-checker-status"))).data.status).toContain(
      "pods: 2\nviolations: 1",
    ),
  );
  await eventually(() => expect(phases.stdout).toContain("added loose Pending"));
  stopping.abort();
  await checking;
  expect(await w.events({ type: "Warning" })).toMatchObject([
    { reason: "PolicyViolation", involvedObject: { name: "loose" } },
  ]);
});
