import { toCrd } from "keelson";
import { installCrds } from "keelson/testing";
import * as k8s from "keelson/zod";
import { expect } from "vitest";
import { z } from "zod";
import { script } from "../../support/processes.ts";
import { uniqueResource } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "three embedded templates fit plain kubectl apply, keep their labels and merge by key",
  async ({ w }) => {
    const Thing = uniqueResource(
      z.object({
        a: k8s.PodTemplateSpec,
        b: k8s.PodTemplateSpec.optional(),
        c: k8s.JobTemplateSpec.optional(),
      }),
    );
    await w.kubectl(["apply", "-f", "-"], { input: JSON.stringify(toCrd(Thing)) });
    // kubectl wait fails at once on a CRD that has no conditions yet.
    await eventually(() =>
      w.kubectl(["wait", "--for=condition=Established", "crd", toCrd(Thing).metadata.name]),
    );
    const apply = (fieldManager, container) =>
      w.admin.apply(
        Thing,
        {
          metadata: w.key("a"),
          spec: { a: { metadata: { labels: { app: "a" } }, spec: { containers: [container] } } },
        },
        { fieldManager },
      );
    await apply("one", {
      name: "one",
      ports: [{ containerPort: 80 }],
      resources: { limits: { cpu: 1, memory: "1Gi" } },
    });
    const { spec } = await apply("two", { name: "two" });
    expect(k8s.PodTemplateSpec.parse(spec.a)).toEqual({
      metadata: { labels: { app: "a" } },
      spec: {
        containers: [
          {
            name: "one",
            ports: [{ containerPort: 80, protocol: "TCP" }],
            resources: { limits: { cpu: "1", memory: "1Gi" } },
          },
          { name: "two" },
        ],
      },
    });
    await expect(
      apply("two", { name: "two", resources: { limits: { cpu: "1 core" } } }),
    ).rejects.toMatchObject({ code: 422 });
  },
);

test.concurrent(
  "the server takes a CRD of every built-in type that does not contain itself",
  async ({ w }) => {
    const fits = ([, schema]) => {
      try {
        return toCrd(uniqueResource(z.object({ field: schema })));
      } catch (error) {
        expect(error.message).toMatch("contains itself");
        return false;
      }
    };
    const usable = Object.entries(k8s).filter(fits);
    expect(Object.keys(k8s).length - usable.length).toBeLessThan(6);
    for (let from = 0; from < usable.length; from += 100) {
      const crd = toCrd(
        uniqueResource(z.object(Object.fromEntries(usable.slice(from, from + 100)))),
      );
      await w.admin.create(await w.admin.resolveKind("crd"), crd, { dryRun: true });
    }
  },
);

test.concurrent(
  "keelson/zod makes only the schemas that are used, and they can be reshaped",
  async ({ w }) => {
    const { stdout } = await w.launch(
      script(`
    import { z } from "zod";
    const made = () => [...new Set(seen)].length, seen = [], add = z.globalRegistry.add;
    z.globalRegistry.add = function (schema, meta) { seen.push(schema); return add.call(this, schema, meta); };
    const k8s = await import("keelson/zod");
    const atImport = made();
    k8s.PodSpec.safeParse({});
    console.log(atImport, made() > 10, Object.keys(k8s.Container.pick({ name: true }).shape).join());
  `),
    ).ended;
    expect(stdout).toBe("1 true name\n");
  },
);

test.concurrent("validations, labels and annotations reach the CRD", async ({ w }) => {
  const Thing = uniqueResource(z.object({ name: z.string() }), {
    validations: [{ rule: "self.spec.name == self.metadata.name", message: "the names differ" }],
    labels: { a: "1" },
    annotations: { b: "2" },
  });
  await installCrds(w.admin, [Thing]);
  expect(toCrd(Thing).metadata).toMatchObject({ labels: { a: "1" }, annotations: { b: "2" } });
  await expect(
    w.admin.create(Thing, { metadata: w.key("a"), spec: { name: "b" } }),
  ).rejects.toThrow("the names differ");
});

test.concurrent(
  "an embedded type takes a value that a later Kubernetes adds to an enum",
  async ({ w }) => {
    const Thing = uniqueResource(z.object({ toleration: k8s.Toleration }));
    await installCrds(w.admin, [Thing]);
    const toleration = { key: "a", operator: "FromTheFuture" };
    const { spec } = await w.admin.create(Thing, { metadata: w.key("a"), spec: { toleration } });
    expect(k8s.Toleration.parse(spec.toleration)).toEqual(toleration);
  },
);
