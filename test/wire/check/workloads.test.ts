import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readiness } from "keelson";
import { Deployment, Pod, StatefulSet } from "keelson/kinds";
import { checkOperator, startControlPlane } from "keelson/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { findBinaries } from "../../../src/testing/servers/binaries.ts";
import { key, shape, statefulSet, workload } from "../../support/corpus/shape.ts";

const asking = shape({
  spec: {},
  sample: {},
  permissions: [{ kind: Pod, subresource: "exec", verbs: ["get", "create"] }],
  controller: () => ({
    owns: [StatefulSet],
    async reconcile(_app, ctx) {
      const isUp = readiness(await ctx.apply(StatefulSet, statefulSet())).state === "ready";
      const answer = isUp && (await ctx.client.exec(key("a-0"), { command: ["role"] })).stdout;
      ctx.setCondition({
        type: "Ready",
        status: answer === "primary" ? "True" : "False",
        reason: "Asked",
      });
    },
  }),
}).fixed;

test("a check uses a plane's own workloads, scripts exec, and leaves them as they were", async () => {
  const plane = await startControlPlane({ workloads: true });
  onTestFinished(plane.stop);
  const other = { ...workload(), metadata: { namespace: "kube-public", name: "other" } };
  await plane.client.apply(Deployment, other);
  const only = "crash:1";

  expect(await checkOperator({ plane, ...asking(), only })).toEqual({
    findings: [],
    notes: [
      expect.stringContaining("Each command that it ran in a Pod printed nothing"),
      "App default/a never became Ready, so what follows that went untried.",
    ],
  });
  const exec = () => ({ stdout: "primary" });
  expect(await checkOperator({ plane, ...asking(), only, exec })).toEqual({
    findings: [],
    notes: [],
  });
  await plane.client.apply(Deployment, { ...other, spec: { ...other.spec, replicas: 2 } });
  await vi.waitFor(async () => {
    const pods = await plane.client.list(Pod);
    expect(pods.map(({ metadata, status }) => `${metadata.namespace} ${status.phase}`)).toEqual([
      "kube-public Running",
      "kube-public Running",
    ]);
  }, 45_000);
});

test("without kube-controller-manager, workloads are said to be ready, and a note says so", async () => {
  const { etcd, apiServer } = await findBinaries({ env: process.env, report() {} });
  const folder = mkdtempSync(join(tmpdir(), "assets-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  symlinkSync(etcd, join(folder, "etcd"));
  symlinkSync(apiServer, join(folder, "kube-apiserver"));
  vi.stubEnv("KUBEBUILDER_ASSETS", folder).stubEnv("PATH", "");
  const plane = await startControlPlane().finally(() => vi.unstubAllEnvs());
  onTestFinished(plane.stop);

  const { fixed } = shape({
    spec: { image: z.string() },
    sample: { image: "app:1" },
    controller: () => ({
      owns: [Deployment],
      async reconcile({ spec }, ctx) {
        const { state } = readiness(await ctx.apply(Deployment, workload(spec)));
        ctx.setCondition({
          type: "Ready",
          status: state === "ready" ? "True" : "False",
          reason: "Seen",
        });
      },
    }),
  });
  expect(await checkOperator({ plane, ...fixed(), only: "crash:1" })).toEqual({
    findings: [],
    notes: [expect.stringContaining("kube-controller-manager is not installed")],
  });
  expect(() => plane.workloads.failWhen(() => true)).toThrow("Pass workloads: true");
});
