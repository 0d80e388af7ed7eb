import { createOperator } from "keelson";
import { ConfigMap, Role, Secret, Service } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { controlled } from "../../support/controlled.ts";
import { health, probe } from "../../support/probe.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "missing permissions are reported at once as YAML, cost readiness only, and heal",
  async ({ w }) => {
    const build = (reads) => {
      const operator = createOperator({
        name: "a",
        namespaces: [w.ns],
        logger: w.logs.logger,
        health,
      });
      const runs = new Set();
      operator.controller(Widget, { name: "fine", reconcile: () => void runs.add("fine") });
      operator.controller(Widget, {
        name: "denied",
        reads,
        reconcile: () => void runs.add("denied"),
      });
      return { operator, runs };
    };
    await w.widget("a");
    const kubeconfig = w.kubeconfig({ user: { token: await w.token("a") } });
    await w.applyAll(build([]).operator.requirements({ namespace: w.ns }).rbac);
    const { operator, runs } = build([Secret]);
    w.run(operator, { kubeconfig });
    await eventually(() =>
      expect([[...runs], operator.inspect().missingPermissions]).toEqual([
        ["fine"],
        [`list secrets in namespace ${w.ns}`, `watch secrets in namespace ${w.ns}`],
      ]),
    );
    // A controller runs once its list has come, but its cache is ready only once its watch is open.
    await eventually(async () =>
      expect(await probe(operator, "/readyz")).toMatch(
        /^503 \[-\]permissions failed: may not list secrets in namespace .*\n\[-\]cache\/denied\/secrets/,
      ),
    );
    expect(await probe(operator, "/healthz")).toBe("200 ok\n");
    expect(await probe(operator, "/healthz?verbose")).toContain("[+]workers/denied ok");

    const { msg } = w.logs.matching(/Apply this/).at(-1);
    expect(parseAllDocuments(msg)[0].toJS().rules).toEqual([
      { apiGroups: [""], resources: ["secrets"], verbs: ["list", "watch"] },
    ]);
    await w.kubectl(["apply", "-f", "-"], { input: msg });
    await eventually(async () =>
      expect([runs.size, await probe(operator, "/readyz")]).toEqual([2, "200 ok\n"]),
    );
    expect(await probe(operator, "/readyz?verbose")).toContain("[+]cache/denied/secrets ok");
  },
);

test.concurrent(
  "a rule that is revoked while another is missing is reported within five minutes",
  async ({ w }) => {
    const clock = new ManualClock();
    const build = (kinds) =>
      createOperator({
        name: "a",
        namespaces: [w.ns],
        logger: w.logs.logger,
        clock,
        permissions: kinds.map((kind) => ({ kind, verbs: ["get"] })),
      });
    const allow = (kinds) => w.applyAll(build(kinds).requirements({ namespace: w.ns }).rbac);
    const kubeconfig = w.kubeconfig({ user: { token: await w.token("a") } });
    await allow([ConfigMap]);
    const operator = build([ConfigMap, Secret]);
    w.run(operator, { client: await w.open({ kubeconfig }) });
    const expectMissing = (plurals, stepMs) =>
      eventually(async () => {
        await clock.advance(stepMs);
        expect(operator.inspect().missingPermissions).toEqual(
          plurals.map((plural) => `get ${plural} in namespace ${w.ns}`),
        );
      });
    await expectMissing(["secrets"], 1_000);
    await allow([Service]);
    await expectMissing(["configmaps", "secrets"], 300_000);
  },
);

test.concurrent("owning an RBAC kind is warned of at start-up", async ({ w }) => {
  controlled(w, { owns: [Role] });
  await eventually(() => expect(w.logs.matching(/To apply a Role.*"escalate"/)).toHaveLength(1));
});
