import { anyKind } from "keelson";
import { ConfigMap, Namespace, Secret, SelfSubjectReview, ServiceAccount } from "keelson/kinds";
import { expect } from "vitest";
import { lose, restore } from "../../support/backup.ts";
import { bundleController, bundlesOf, grant, manifestOf, mapOf } from "../../support/bundles.ts";
import { runConfined } from "../../support/confined.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const verbs = ["get", "create", "patch", "delete"];
const asTenant = { serviceAccount: "tenant" };
const readAll = { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch"] };

test.concurrent(
  "an operator that may only read and impersonate applies, takes back, prunes and cleans up",
  async ({ w }) => {
    const b = bundlesOf(w);
    await grant(w, "tenant", { resources: ["configmaps"], verbs });
    const operator = w.operator({
      name: w.ns,
      permissions: [readAll, { kind: ServiceAccount, verbs: ["impersonate"] }],
    });
    operator.controller(Widget, bundleController());
    const { stop } = await runConfined(w, operator);
    await b.apply("a", [mapOf("m1"), mapOf("m2")], asTenant);
    await stop();

    const saved = await b.stored("a");
    await lose(w.admin, Widget, w.key("a"));
    await restore(w.admin, Widget, saved);
    await runConfined(w, operator);
    await b.apply("a", [mapOf("m1")], asTenant);
    expect(await b.names(ConfigMap)).toEqual(["m1"]);
    await b.remove("a");
    expect(await b.names(ConfigMap)).toEqual([]);
  },
);

test.concurrent("the right to impersonate is not derived, and its lack is named", async ({ w }) => {
  const b = bundlesOf(w);
  const operator = w.operator({ name: w.ns, permissions: [readAll] });
  operator.controller(Widget, bundleController());
  await runConfined(w, operator);
  await b.set("a", [mapOf("m")], asTenant);
  await b.says("a", "False", /may not impersonate.*permissions/);
});

test.concurrent(
  "a name that is empty, undefined or not an account's never gives the operator's rights",
  async ({ w }) => {
    const b = bundlesOf(w);
    b.start({
      async reconcile({ spec }, ctx) {
        const { manifests, serviceAccount } = JSON.parse(spec.text);
        await ctx.applyAll(manifests, { serviceAccount });
      },
    });
    for (const serviceAccount of [undefined, "", null, "kube-system:admin", "a\nb"]) {
      await b.set("a", [mapOf("m")], { serviceAccount });
      await b.says("a", "False", /serviceAccount/);
    }
    expect(await b.names(ConfigMap)).toEqual([]);
  },
);

test.concurrent(
  "an account does not get the groups that the operator's kubeconfig impersonates",
  async ({ w }) => {
    const user = { ...w.adminUser, as: "somebody", "as-groups": ["system:masters"] };
    const client = await w.open({ kubeconfig: w.kubeconfig({ user }) });
    const { status } = await client
      .with({ impersonate: "system:serviceaccount:a:b" })
      .create(SelfSubjectReview, {});
    expect(status.userInfo.username).toBe("system:serviceaccount:a:b");
    expect(status.userInfo.groups).not.toContain("system:masters");
  },
);

test.concurrent(
  "an account learns nothing of an object that it may not read, although the operator has it cached",
  async ({ w }) => {
    const b = bundlesOf(w);
    b.start();
    await b.apply("victim", [manifestOf(Secret, "there", { stringData: { a: "1" } })]);
    const before = await w.admin.get(Secret, w.key("there"));
    for (const dryRun of [false, true]) {
      const shown = [];
      for (const name of ["there", "absent"]) {
        await b.set(name, [manifestOf(Secret, name)], { ...asTenant, dryRun });
        await b.says(name, "False", /The ServiceAccount tenant was forbidden/);
        shown.push([
          (await b.readyOf(name)).message.replaceAll(name, "x"),
          (await b.inventory(name)).places,
        ]);
      }
      expect(shown[0]).toEqual(shown[1]);
    }
    expect(await w.admin.get(Secret, w.key("there"))).toEqual(before);
  },
);

test.concurrent(
  "no edit of the owner or the child turns a delete into the operator's own",
  async ({ w }) => {
    const b = bundlesOf(w);
    await grant(w, "tenant", { resources: ["configmaps"], verbs: ["get", "create", "patch"] });
    const first = b.start();
    await b.apply("a", [mapOf("m")], asTenant);
    await b.set("a", [], asTenant);
    await b.says("a", "False", /tenant was forbidden to delete configmaps/);
    await first.stop();

    const { key, ...inventory } = await b.inventory("a");
    const places = inventory.places.map((place) => ({ ...place, listedAs: "" }));
    await w.edit(Widget, "a", {
      metadata: { annotations: { [key]: JSON.stringify({ ...inventory, places }) } },
    });
    await w.edit(ConfigMap, "m", { metadata: { annotations: { "keelson.dev/listed-as": "" } } });
    await w.admin.delete(Widget, w.key("a"));
    b.start();
    await b.says("a", "False", /^Deletion is held.*tenant was forbidden to delete configmaps/);
    expect(await b.names(ConfigMap)).toEqual(["m"]);
    await grant(w, "tenant", { resources: ["configmaps"], verbs });
    await b.remove("a");
    expect(await b.names(ConfigMap)).toEqual([]);
  },
);

test.concurrent(
  "an owner goes although its target namespace has vanished with the account's rights",
  async ({ w }) => {
    const b = bundlesOf(w);
    const namespace = await w.namespace();
    await grant(w, "tenant", { resources: ["configmaps"], verbs, namespace });
    const { stop } = b.start({ owns: [{ kind: anyKind, namespaces: [namespace] }] });
    await b.apply("a", [mapOf("m", {}, { namespace })], asTenant);
    await stop();
    await w.admin.delete(Namespace, { name: namespace });
    await eventually(
      async () => expect(await w.admin.get(Namespace, { name: namespace })).toBeUndefined(),
      120_000,
    );
    await w.admin.delete(Widget, w.key("a"));
    b.start({ owns: [{ kind: anyKind, namespaces: [namespace] }] });
    await b.remove("a");
  },
);

test.concurrent(
  "an owner goes with its namespace, and keeps what its account may no longer delete",
  async ({ w }) => {
    const b = bundlesOf(w);
    const namespace = await w.namespace();
    await grant(w, "tenant", {
      resources: ["configmaps"],
      verbs: ["get", "create", "patch"],
      namespace,
    });
    b.start({ owns: [{ kind: anyKind, namespaces: [namespace] }] });
    await b.apply("a", [mapOf("m", {}, { namespace })], asTenant);
    await w.admin.delete(Namespace, { name: w.ns });
    await eventually(async () => expect(await b.stored("a")).toBeUndefined(), 120_000);
    expect(await b.names(ConfigMap, namespace)).toEqual(["m"]);
    expect(JSON.stringify(w.logs.lines)).toContain(
      `has lost its rights with the owner's namespace: ConfigMap ${namespace}/m`,
    );
  },
);

test.concurrent(
  "the operator's own child in another namespace is not deleted as the account",
  async ({ w }) => {
    const b = bundlesOf(w);
    const namespace = await w.namespace();
    await grant(w, "tenant", { resources: ["configmaps"], verbs });
    b.start({
      owns: [{ kind: anyKind, namespaces: [w.ns, namespace] }],
      async reconcile(widget, ctx) {
        await ctx.apply(ConfigMap, { metadata: { namespace, name: "report" } });
        await bundleController().reconcile(widget, ctx);
      },
    });
    await b.apply("a", [mapOf("m")], asTenant);
    expect(await w.admin.list(ConfigMap, { namespace })).toHaveLength(1);
    await b.remove("a");
    expect(await w.admin.list(ConfigMap, { namespace })).toEqual([]);
  },
);

test.concurrent(
  "an account that cannot mark another owner's Namespace as needed is told so",
  async ({ w }) => {
    const b = bundlesOf(w);
    b.start();
    const list = [{ apiVersion: "v1", kind: "Namespace", metadata: { name: `${w.ns}-shared` } }];
    await b.apply("first", list, { anywhere: true });
    await b.set("second", list, asTenant);
    await b.says("second", "False", /tenant was forbidden to get namespaces/);
  },
);
