import { createOperator } from "keelson";
import {
  ConfigMap,
  MutatingWebhookConfiguration,
  Pod,
  Secret,
  SubjectAccessReview,
  ValidatingWebhookConfiguration,
} from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { script } from "../../support/processes.ts";
import { hookedOperator, serve } from "../../support/webhooks.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent("a mutator edits new Pods, and the stop withdraws it", async ({ w }) => {
  const operator = hookedOperator(w);
  operator.mutator(Pod, {
    labels: { inject: "true" },
    mutate: (pod) => pod.spec.containers.unshift({ name: "proxy", image: "proxy:1" }),
  });
  const { stop } = await serve(w, operator);
  const create = async (name, labels) =>
    (
      await w.admin.create(Pod, {
        metadata: { ...w.key(name), labels },
        spec: { containers: [{ name: "a", image: "a" }] },
      })
    ).spec.containers.map((each) => each.name);
  expect([await create("a", { inject: "true" }), await create("b", {})]).toEqual([
    ["proxy", "a"],
    ["a"],
  ]);
  expect(
    (await w.edit(Pod, "a", { metadata: { labels: { b: "1" } } })).spec.containers,
  ).toHaveLength(2);
  expect(
    await w.admin.get(MutatingWebhookConfiguration, { name: `${w.ns}.elsewhere` }),
  ).toMatchObject({ webhooks: [{ sideEffects: "NoneOnDryRun" }] });
  await stop();
  expect(
    await w.admin.get(MutatingWebhookConfiguration, { name: `${w.ns}.elsewhere` }),
  ).toBeUndefined();
});

test.concurrent(
  "what a mutator does not touch stays as it was, also large integers that it shifts in a list",
  async ({ w }) => {
    const Thing = uniqueResource(z.looseObject({}));
    await installCrds(w.admin, [Thing]);
    const operator = hookedOperator(w);
    operator.mutator(
      { ...Thing },
      {
        mutate({ spec }) {
          spec.list.unshift({ n: 1 });
          spec["a/~b"] = true;
        },
      },
    );
    await serve(w, operator);
    const list = '{"n":9007199254740993},{"n":9007199254740992},{"n":-9223372036854775807}';
    const input = `{"apiVersion":"${Thing.apiVersion}","kind":"Thing","metadata":{"name":"a"},"spec":{"__proto__":{"a":1},"list":[${list}],"text":":9007199254740993"}}`;
    expect(
      await w.kubectl(
        ["create", "--raw", `/apis/${Thing.apiVersion}/namespaces/${w.ns}/things`, "-f", "-"],
        { input },
      ),
    ).toContain(
      `"spec":{"__proto__":{"a":1},"a/~b":true,"list":[{"n":1},${list}],"text":":9007199254740993"}`,
    );
  },
);

test.concurrent(
  "a validator on a standby enforces the schema, reads its own kind, and lists every problem",
  async ({ w }) => {
    const leader = w.operator({ name: w.ns, leaderElection: true });
    await serve(w, leader);
    await eventually(() => expect(leader.inspect().phase).toBe("running"));
    const operator = hookedOperator(w, { leaderElection: true });
    operator.validator(Widget, {
      async validate({ metadata, spec }, ctx) {
        const same = await ctx.list(Widget, {
          allNamespaces: true,
          fields: { "spec.text": spec.text },
        });
        if (same.some((each) => each.metadata.uid !== metadata.uid))
          ctx.deny("is taken", { field: "spec.text" });
        if (spec.size > 5)
          ctx.deny(`is too large for ${ctx.user.username}`, { field: "spec.size" });
        if (ctx.previous && spec.size < ctx.previous.spec.size) ctx.warn("This scales\nit down");
      },
    });
    await serve(w, operator);
    await expect(w.widget("a", { text: "forbidden" })).rejects.toThrow(
      "spec.text: may not be forbidden",
    );
    await w.widget("a", { text: "one", size: 2 });
    await eventually(() => expect(operator.inspect().caches[0].objects).toBe(1));
    await expect(w.widget("b", { text: "one", size: 6 })).rejects.toMatchObject({
      code: 422,
      causes: [
        { field: "spec.text", message: "is taken" },
        { field: "spec.size", message: "is too large for admin" },
      ],
    });
    await w.edit(Widget, "a", { spec: { size: 1 } });
    expect([
      operator.inspect().phase,
      w.logs.matching(/warns: This scales it down/).length,
    ]).toEqual(["standby", 1]);
  },
);

test.concurrent(
  "an object that was invalid already can be labelled, lose its finalizer and be deleted",
  async ({ w }) => {
    await w.widget("a", { text: "forbidden" }, { finalizers: ["example.com/a"] });
    const operator = hookedOperator(w);
    operator.validator(Widget);
    operator.validator(Widget, {
      name: "labels",
      validate: ({ metadata }, ctx) => metadata.labels?.ok || ctx.deny("no"),
    });
    operator.mutator(Widget, {
      mutate: (widget) => widget.metadata.deletionTimestamp && (widget.spec.size += 1),
    });
    await serve(w, operator);
    await w.admin.patch(Widget, w.key("a"), {
      merge: { metadata: { labels: { ok: "1" } } },
      dryRun: true,
    });
    await expect(
      w.edit(Widget, "a", { metadata: { finalizers: [], labels: { b: "1" } } }),
    ).rejects.toMatchObject({ code: 403 });
    await w.admin.delete(Widget, w.key("a"));
    await w.edit(Widget, "a", { metadata: { finalizers: [] } });
    expect(await w.admin.get(Widget, w.key("a"))).toBeUndefined();
  },
);

test.concurrent(
  "a DELETE gives the object, also in a collection, and a subresource gives its own",
  async ({ w }) => {
    const operator = hookedOperator(w);
    const seen = [];
    const validate = (object, { operation, previous }) =>
      seen.push([operation, object.kind, object.metadata.name, previous.kind]);
    operator.validator(ConfigMap, { operations: ["DELETE"], validate });
    operator.validator(Widget, { subresource: "scale", validate });
    await serve(w, operator);
    await Promise.all([w.map("m"), w.widget("a")]);
    await w.admin.deleteAll(ConfigMap, { namespace: w.ns, labels: {} });
    await w.admin.setScale(Widget, w.key("a"), { replicas: 2 });
    expect(seen).toEqual([
      ["DELETE", "ConfigMap", "m", "ConfigMap"],
      ["UPDATE", "Scale", "a", "Scale"],
    ]);
    expect(operator.inspect().caches.map(({ resource }) => resource)).toEqual([
      "widgets.test.example.com",
    ]);
  },
);

test.concurrent.for(["Fail", "Ignore"])(
  "a throw or a timeout is a failed call, whose text stays in the log (%s)",
  async (failurePolicy, { w }) => {
    const operator = hookedOperator(w);
    operator.mutator(ConfigMap, {
      failurePolicy,
      timeoutMs: 300,
      async mutate(map, ctx) {
        const { name } = map.metadata;
        if (name === "throws") throw new Error("hunter2");
        if (name === "reads") await ctx.list(Secret);
        return name === "returns" ? { ...map } : new Promise(() => {});
      },
    });
    await serve(w, operator);
    for (const name of ["throws", "hangs", "reads", "returns"]) {
      const result = await w.map(name).then(
        () => "stored",
        ({ message }) => message,
      );
      expect(result).toMatch(
        failurePolicy === "Ignore" ? "stored" : /failed calling webhook.*log has the details/,
      );
      expect(result).not.toContain("hunter2");
    }
    expect(JSON.stringify(w.logs.matching(/webhook failed/))).toMatch(
      /hunter2.*timeoutMs of 300.*webhook's reads.*Edit its argument/,
    );
  },
);

test.concurrent("in a dry run, ctx.client asks questions and does not write", async ({ w }) => {
  const operator = hookedOperator(w);
  operator.validator(Widget, {
    async validate(_widget, ctx) {
      await ctx.client.create(SubjectAccessReview, {
        spec: { user: "a", resourceAttributes: { verb: "get" } },
      });
      await ctx.client
        .apply(ConfigMap, { metadata: w.key("effect") })
        .catch(({ message }) => ctx.deny(message));
    },
  });
  await serve(w, operator);
  await expect(
    w.admin.create(Widget, { metadata: w.key("a"), spec: {} }, { dryRun: true }),
  ).rejects.toThrow("is a dry run");
  expect(await w.admin.get(ConfigMap, w.key("effect"))).toBeUndefined();
  await w.widget("a");
  expect(await w.admin.get(ConfigMap, w.key("effect"))).toBeDefined();
});

test.concurrent(
  "a built-in kind's webhook leaves out the operator's namespace and kube-system",
  async ({ w }) => {
    const operator = w.operator({ name: w.ns, namespaces: undefined, webhooks: { local: true } });
    const labels = { [w.ns]: "1" };
    operator.validator(ConfigMap, { labels, validate: (_map, ctx) => ctx.deny("no") });
    await serve(w, operator);
    const isAllowed = (namespace) =>
      w.admin
        .create(ConfigMap, { metadata: { namespace, name: "a", labels } }, { dryRun: true })
        .then(
          () => true,
          () => false,
        );
    expect(await Promise.all([w.ns, "kube-system", "default"].map(isAllowed))).toEqual([
      true,
      true,
      false,
    ]);
  },
);

test.concurrent(
  "local refuses a remote API server, and the registration of a deployed operator",
  async ({ w }) => {
    const operator = hookedOperator(w);
    operator.validator(Widget);
    const [configuration] = operator.requirements({ namespace: w.ns }).webhooks.configurations;
    Object.assign(configuration.webhooks[0].clientConfig, { caBundle: btoa(w.plane.cert) });
    const stored = await w.admin.create(ValidatingWebhookConfiguration, configuration);
    await expect(operator.run()).rejects.toThrow("does not replace it");
    expect(await w.admin.get(ValidatingWebhookConfiguration, stored.metadata)).toEqual(stored);
    await w.admin.delete(ValidatingWebhookConfiguration, stored.metadata);

    // The proxy is the test's own, so nothing leaves this machine.
    const cluster = { server: "https://api.invalid", "proxy-url": w.proxy.url };
    await expect(
      operator.run({ client: await w.open({ kubeconfig: w.kubeconfig({ cluster }) }) }),
    ).rejects.toThrow("needs an API server on loopback");
  },
);

test.concurrent(
  "an operator without webhooks loads none of their code, and opens no port",
  async ({ w }) => {
    const { stdout, stderr } = await w.launch(
      script(`
    import { createRequire } from "node:module";
    import { createOperator } from "keelson";
    const operator = createOperator({ name: "a" });
    operator.task({ name: "a", run() {
      const loaded = [...Object.keys(createRequire(import.meta.url).cache), ...process.getActiveResourcesInfo()];
      console.log(loaded.filter((name) => /x509|json-patch|Server/.test(name)), operator.inspect().ports);
      process.exit();
    } });
    await operator.run();
  `),
    ).ended;
    expect(stdout, stderr).toBe("[] {}\n");
  },
);

test("a wrong declaration fails at once, and names the option", () => {
  const operator = createOperator({ name: "a" });
  operator.validator(Widget);
  expect(() => operator.validator(Widget)).toThrow("another name");
  expect(() => operator.validator(Pod)).toThrow("needs a function validate");
  expect(() => operator.mutator(Pod, { operations: ["DELETE"], mutate() {} })).toThrow(
    "CREATE, UPDATE",
  );
  expect(() => operator.mutator(Pod, { timeoutMs: 31_000, mutate() {} })).toThrow("timeoutMs");
  expect(() => operator.mutator(Pod, { label: "a", mutate() {} })).toThrow('no option "label"');
});
