import { X509Certificate } from "node:crypto";
import { CustomResourceDefinition, Secret, ValidatingWebhookConfiguration } from "keelson/kinds";
import { installCrds, ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { awaitAdmission } from "../../../src/testing/kit/await-admission.ts";
import { lifetimeMs } from "../../../src/webhook/certificates/rotation.ts";
import { call, serve, serviceTo, shopsOf } from "../../support/webhooks.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test("two replicas that start at once share a certificate, and rotate it without one failed call", async ({
  w,
}) => {
  const { Shop, V1, crd } = shopsOf(w);
  let offsetMs = 0;
  let replicas = [];
  const timers = new ManualClock();
  // Long waits follow the test. The date jumps by itself, since a year of timers would fire too many.
  const clock = {
    now: () => timers.now(),
    wallTime: () => Date.now() + offsetMs,
    after: (delayMs, callback) =>
      (delayMs > 20_000 ? timers : systemClock).after(delayMs, callback),
  };
  const { webhooks, calls } = await serviceTo(w, () => replicas);
  replicas = [0, 1].map(() => w.operator({ name: w.ns, namespaces: undefined, webhooks, clock }));
  for (const replica of replicas) replica.validator(Shop);
  const needs = replicas[0].requirements({ namespace: w.ns });
  await installCrds(w.admin, needs.crds);
  await w.applyAll([...needs.rbac, ...needs.webhooks.configurations]);
  const kubeconfig = w.kubeconfig({ user: { token: await w.token(w.ns) } });
  for (const replica of replicas) w.run(replica, { client: await w.open({ kubeconfig }) });
  await eventually(() =>
    expect(replicas.map((each) => each.inspect().isReady)).toEqual([true, true]),
  );

  const secretKey = w.key(`${w.ns}-webhook`);
  const stored = async () => (await w.admin.get(Secret, secretKey))?.data ?? {};
  const isEverywhere = async (count) => {
    const configuration = await w.admin.get(
      ValidatingWebhookConfiguration,
      needs.webhooks.configurations[0].metadata,
    );
    const { conversion } = (await w.admin.get(CustomResourceDefinition, crd)).spec;
    for (const { clientConfig } of [configuration.webhooks[0], conversion.webhook])
      expect(atob(clientConfig.caBundle).match(/BEGIN/g)).toHaveLength(count);
    const { serialNumber } = new X509Certificate(atob((await stored())["tls.crt"]));
    for (const replica of replicas)
      expect((await call(replica, "/healthz")).serialNumber).toBe(serialNumber);
    await awaitAdmission(w.admin);
  };
  await eventually(() => isEverywhere(1));
  await eventually(() => w.admin.create(V1, { metadata: w.key("a"), spec: { host: "a" } }));

  let writes = 0;
  let isWriting = true;
  const write = async () =>
    w.admin.patch(V1, w.key("a"), { merge: { spec: { host: `h${++writes}` } } });
  const failures = [];
  const writing = (async () => {
    // oxlint-disable-next-line no-unmodified-loop-condition -- The test ends it.
    while (isWriting) await write().catch(({ message }) => failures.push(message));
  })();
  const until = (check, stepMs) =>
    eventually(async () => {
      await timers.advance(stepMs);
      return check(await stored());
    });
  const rotate = async () => {
    const before = (await stored())["tls.crt"];
    await eventually(() => isEverywhere(2));
    await until((data) => expect(data["tls.crt"]).not.toBe(before), 1_000);
    await eventually(() => isEverywhere(2));
    await until(
      (data) => expect(Object.keys(data)).toEqual(["ca.crt", "tls.crt", "tls.key"]),
      600_000,
    );
    await eventually(() => isEverywhere(1));
  };

  offsetMs = 0.7 * lifetimeMs;
  await timers.advance(3_600_000);
  await rotate();
  await w.admin.delete(Secret, secretKey);
  await eventually(async () => expect(await stored()).toHaveProperty(["next-tls.crt"]));
  await rotate();
  isWriting = false;
  await writing;
  expect([failures, writes > 10, calls.size]).toEqual([[], true, 2]);

  await w.applyAll(needs.webhooks.configurations);
  await w.admin.patch(ValidatingWebhookConfiguration, needs.webhooks.configurations[0].metadata, {
    json: [{ op: "remove", path: "/webhooks/0/clientConfig/caBundle" }],
  });
  await eventually(() => isEverywhere(1));
  expect(JSON.stringify(w.logs.matching(/./))).not.toMatch(/PRIVATE KEY|may not/);
});

test.concurrent(
  "a process in another namespace leaves caBundle alone, and a fight over it is slowed and reported",
  async ({ w }) => {
    const replicas = [];
    const { webhooks } = await serviceTo(w, () => replicas);
    const replica = (service) => {
      const operator = w.operator({
        name: w.ns,
        webhooks: { ...webhooks, service, configurationName: w.ns },
      });
      operator.validator(Widget, { labels: { never: "true" }, validate() {} });
      return operator;
    };
    const right = replica(webhooks.service);
    const wrong = replica({ ...webhooks.service, namespace: "default" });
    const [configuration] = right.requirements({ namespace: w.ns }).webhooks.configurations;
    const { metadata } = await w.admin.create(ValidatingWebhookConfiguration, configuration);
    w.defer(() => w.admin.delete(ValidatingWebhookConfiguration, metadata));
    await expect(w.run(wrong).done).rejects.toThrow(
      `calls the Service ${w.ns}/hooks, but this process serves default/hooks`,
    );
    expect(await w.admin.get(ValidatingWebhookConfiguration, metadata)).toEqual(
      expect.objectContaining({ metadata }),
    );

    await serve(w, right);
    const json = [{ op: "add", path: "/webhooks/0/clientConfig/caBundle", value: btoa("other") }];
    await eventually(async () => {
      await w.admin.patch(ValidatingWebhookConfiguration, metadata, { json });
      expect(w.logs.matching(/keeps overwriting caBundle/)).toHaveLength(1);
    });
  },
);
