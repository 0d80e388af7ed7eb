import {
  ConfigMap,
  CronJob,
  Deployment,
  Event,
  Namespace,
  ResourceQuota,
  Service,
} from "keelson/kinds";
import { afterAll, beforeAll, expect, test } from "vitest";
import bundleOperator from "../../../examples/bundle/operator.ts";
import dnsOperator, { Site } from "../../../examples/dns/operator.ts";
import { ScheduledJob, ScheduledJobV1 } from "../../../examples/scheduled-job/api.ts";
import scheduledJobOperator from "../../../examples/scheduled-job/operator.ts";
import tenantOperator, { Tenant } from "../../../examples/tenant/operator.ts";
import webAppOperator, { WebApp } from "../../../examples/webapp/operator.ts";
import { dnsService } from "../../support/dns-service.ts";
import { ownWorld } from "../../support/own-plane.ts";
import { root } from "../../support/processes.ts";
import { eventually } from "../../support/world.ts";

let w, scheduledJobs;
const run = (operator, options = {}) =>
  w.control.run(operator, { logger: w.logs.logger, ...options });
beforeAll(async () => {
  w = await ownWorld({
    crds: [Tenant, WebApp],
    controllerManager: true,
    apiServerFlags: ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"],
  });
  // This installs its CRD. After its first use, the check of owner references learns of one up to 30 s late.
  scheduledJobs = await run(scheduledJobOperator);
});
afterAll(() => w.end());

test.concurrent(
  "the Tenant example works under exactly its derived rules, and never takes a namespace over",
  async () => {
    const name = w.ns;
    const squatter = `${w.ns}-taken`;
    const plan = `plan-${w.ns}`;
    await w.admin.create(Namespace, { metadata: { name: `tenant-${squatter}` } });
    const { settled, stop } = await run(tenantOperator, {
      leaderElection: true,
      statusMap: true,
    });
    for (const each of [name, squatter])
      await w.admin.create(Tenant, { metadata: { name: each }, spec: { plan: w.ns } });
    await eventually(async () =>
      expect(await w.kubectl(["describe", "tenant", name])).toMatch(
        /Warning +PlanMissing .* tenant-operator +There is no plan named/,
      ),
    );
    await w.admin.create(ConfigMap, {
      metadata: { namespace: "default", name: plan },
      data: { pods: "3" },
    });
    await eventually(async () =>
      expect(await w.kubectl(["get", "tenant", name])).toMatch(
        /NAME +READY .*\n\S+ +True +Provisioned/,
      ),
    );
    await w.admin.patch(
      ConfigMap,
      { namespace: "default", name: plan },
      { merge: { data: { pods: "4" } } },
    );
    await eventually(async () =>
      expect(
        (await w.admin.get(ResourceQuota, { namespace: `tenant-${name}`, name: "plan" })).spec.hard,
      ).toEqual({ pods: "4" }),
    );
    await eventually(async () =>
      expect(
        await w.admin.list(Event, {
          fields: { "involvedObject.name": squatter, reason: "ReconcileFailed" },
        }),
      ).toMatchObject([{ message: expect.stringContaining("OwnershipError") }]),
    );

    for (const each of [squatter, name]) await w.admin.delete(Tenant, { name: each });
    await settled();
    await eventually(
      async () => expect(await w.admin.get(Namespace, { name: `tenant-${name}` })).toBeUndefined(),
      120_000,
    );
    expect((await w.admin.get(Namespace, { name: `tenant-${squatter}` })).status.phase).toBe(
      "Active",
    );
    await stop();
    expect(w.logs.matching(/Event was dropped|left to expire/)).toEqual([]);
  },
);

test.concurrent(
  "the WebApp example rolls out, scales and cleans up under exactly its derived rules",
  async () => {
    const { settled } = await run(webAppOperator);
    await w.map("settings", { COLOR: "red" });
    await w.admin.create(WebApp, {
      metadata: w.key("shop"),
      spec: { image: "shop:1", config: "settings" },
    });
    const deployed = async () => (await w.admin.get(Deployment, w.key("shop"))).spec;
    const listed = async () =>
      (await w.admin.get(ConfigMap, { namespace: "default", name: "webapp-directory" })).data?.[
        `${w.ns}.shop`
      ];
    await settled();
    expect(await listed()).toBe(`http://shop.${w.ns}.svc`);
    const { annotations } = (await deployed()).template.metadata;
    await w.map("settings", { COLOR: "blue" });
    await settled();

    expect((await deployed()).template.metadata.annotations).not.toEqual(annotations);
    await w.kubectl(["scale", "webapp", "shop", "--replicas=0", "-n", w.ns]);
    await settled();

    expect([
      (await deployed()).replicas,
      (await w.admin.get(WebApp, w.key("shop"))).status.conditions[0].status,
    ]).toEqual([0, "True"]);
    await w.admin.delete(WebApp, w.key("shop"));
    await eventually(async () =>
      expect([
        await listed(),
        await w.admin.get(WebApp, w.key("shop")),
        await w.admin.get(Service, w.key("shop")),
      ]).toEqual([undefined, undefined, undefined]),
    );
  },
);

test.concurrent(
  "the ScheduledJob example defaults, validates and converts under exactly its derived rules",
  async () => {
    const { settled } = scheduledJobs;
    const key = w.key("report");
    await w.kubectl([
      "apply",
      "--server-side",
      "-n",
      w.ns,
      "-f",
      `${root}examples/scheduled-job/samples`,
    ]);
    await w.edit(ScheduledJobV1, "report", { spec: { schedule: "15 4 * * *" } });
    await settled();
    expect((await w.admin.get(CronJob, key)).spec).toMatchObject({
      schedule: "15 4 * * *",
      timeZone: "Europe/Berlin",
    });

    const create = (spec) =>
      w.admin.create(ScheduledJobV1, { metadata: w.key("other"), spec: { image: "a", ...spec } });
    await expect(create({ schedule: "61 * * * *" })).rejects.toThrow(
      "spec.schedule.minute: may not pass 59",
    );
    await expect(w.edit(ScheduledJob, "report", { spec: { timeZone: "Mars" } })).rejects.toThrow(
      "is not a time zone",
    );
    await create({ schedule: "0 * * * *" });
    expect((await w.admin.get(ScheduledJob, w.key("other"))).spec).toEqual({
      image: "a",
      schedule: { minute: "0" },
      timeZone: "UTC",
    });
  },
);

test.concurrent(
  "the Bundle example applies its sample as the sample's account, and removes it",
  async () => {
    const { settled, stop } = await run(bundleOperator);
    const namespace = await w.namespace();
    await w.kubectl(["apply", "-n", namespace, "-f", `${root}examples/bundle/samples`]);
    await w.kubectl([
      "wait",
      "-n",
      namespace,
      "bundle/shop",
      "--for=condition=Ready",
      "--timeout=60s",
    ]);
    expect((await w.admin.get(ConfigMap, { namespace, name: "shop" })).data).toEqual({
      currency: "EUR",
    });
    await w.kubectl(["delete", "-n", namespace, "bundle/shop"]);
    await settled();
    expect(await w.admin.list(Service, { namespace })).toEqual([]);
    await stop();
  },
);

test.concurrent("the DNS example keeps a record for each host, and removes them", async () => {
  const service = await dnsService(w.defer);
  process.env.DNS_URL = service.url;
  const key = { namespace: await w.namespace(), name: "shop" };
  const hasRecords = (expected) =>
    eventually(async () => expect(await service.records()).toMatchObject(expected));
  const { stop } = await run(dnsOperator);
  await w.kubectl(["apply", "-n", key.namespace, "-f", `${root}examples/dns/samples`]);
  await hasRecords([
    { host: "shop.example.com" },
    { host: "www.example.com", value: "192.0.2.10" },
  ]);
  await w.admin.patch(Site, key, {
    merge: { spec: { hosts: ["www.example.com"], address: "192.0.2.11" } },
  });
  await hasRecords([{ host: "www.example.com", value: "192.0.2.11" }]);
  await w.kubectl(["delete", "-n", key.namespace, "site/shop"]);
  expect(await service.records()).toEqual([]);
  await stop();
});
