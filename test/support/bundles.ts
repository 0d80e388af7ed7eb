import { anyKind, defineKind, toCrd } from "keelson";
import { CustomResourceDefinition, Role, RoleBinding, SubjectAccessReview } from "keelson/kinds";
import { expect } from "vitest";
import { z } from "zod";
import { controlled } from "./controlled.ts";
import { uniqueResource, Widget } from "./widget.ts";
import { eventually } from "./world.ts";

export const manifestOf = ({ apiVersion, kind }, name, { metadata, ...more } = {}) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...more,
});

export const mapOf = (name, data = { a: "1" }, metadata = {}) =>
  manifestOf({ apiVersion: "v1", kind: "ConfigMap" }, name, { data, metadata });

/** A controller of Widgets whose `spec.text` holds the manifests and the options of `ctx.applyAll`. */
export function bundleController(more = {}) {
  return {
    owns: [anyKind],
    manageReady: true,
    async reconcile({ spec }, ctx) {
      const { manifests, ...options } = JSON.parse(spec.text);
      const { state, message } = await ctx.applyAll(manifests, options);
      ctx.setCondition({
        type: "Ready",
        status: state === "ready" ? "True" : "False",
        reason: "Applied",
        message,
      });
    },
    ...more,
  };
}

/** Ways to write and to look at such Widgets. `start` runs their controller, with children in any namespace. */
export function bundlesOf(w) {
  const stored = (name) => w.admin.get(Widget, w.key(name));
  const readyOf = async (name) => {
    const { metadata, status } = await stored(name);
    const ready = status?.conditions?.find(({ type }) => type === "Ready");
    return ready?.observedGeneration === metadata.generation ? ready : undefined;
  };
  const says = (name, status, message = /^/) =>
    eventually(async () =>
      expect(await readyOf(name)).toMatchObject({
        status,
        message: expect.stringMatching(message),
      }),
    );
  const set = (name, manifests, options = {}) =>
    w.admin.apply(
      Widget,
      { metadata: w.key(name), spec: { text: JSON.stringify({ manifests, ...options }) } },
      { force: true },
    );
  return {
    stored,
    readyOf,
    set,
    says,
    start: (more, operatorOptions) =>
      controlled(w, bundleController({ namespaces: [w.ns], ...more }), operatorOptions),
    async apply(name, manifests, options) {
      await set(name, manifests, options);
      await says(name, "True");
    },
    async remove(name, options) {
      await w.admin.delete(Widget, w.key(name), options);
      await eventually(async () => expect(await stored(name)).toBeUndefined(), 120_000);
    },
    names: async (kind, namespace = w.ns) =>
      (await w.admin.list(kind, { namespace })).map(({ metadata }) => metadata.name),
    async inventory(name) {
      const { annotations = {} } = (await stored(name)).metadata;
      const key = Object.keys(annotations).find((each) =>
        each.startsWith("keelson.dev/inventory-"),
      );
      return key && { key, ...JSON.parse(annotations[key]) };
    },
  };
}

/** A kind of the test's own with its CRD, which is not installed yet. It is deleted when the test ends. */
export function thingsOf(w) {
  const Thing = uniqueResource(z.object({ note: z.string().optional() }));
  const crd = JSON.parse(JSON.stringify(toCrd(Thing)));
  w.defer(() => w.admin.delete(CustomResourceDefinition, crd.metadata));
  const inVersion = (version) =>
    defineKind({ ...Thing, apiVersion: Thing.apiVersion.replace(/v1$/, version) });
  const install = async (served = { v1: true }) => {
    const versions = Object.entries(served).map(([name, isServed]) => ({
      ...crd.spec.versions[0],
      name,
      served: isServed,
      storage: name === "v1",
    }));
    await w.admin.apply(
      CustomResourceDefinition,
      { ...crd, spec: { ...crd.spec, versions } },
      { force: true },
    );
    for (const [name, isServed] of Object.entries(served)) {
      const lists = () =>
        w.admin.list(inVersion(name), { namespace: w.ns }).then(
          () => true,
          () => false,
        );
      await eventually(async () => expect(await lists()).toBe(isServed));
    }
  };
  return { Thing, crd, install, inVersion };
}

/** Gives a ServiceAccount of the test's namespace these verbs on these resources, in place of any before. */
export async function grant(w, account, { resources, verbs, namespace = w.ns }) {
  const apiGroup = "rbac.authorization.k8s.io";
  const metadata = { namespace, name: `grant-${account}` };
  await w.admin.apply(
    Role,
    { metadata, rules: [{ apiGroups: ["*"], resources, verbs }] },
    { force: true },
  );
  await w.admin.apply(RoleBinding, {
    metadata,
    roleRef: { apiGroup, kind: "Role", name: metadata.name },
    subjects: [{ kind: "ServiceAccount", namespace: w.ns, name: account }],
  });
  const user = `system:serviceaccount:${w.ns}:${account}`;
  for (const verb of ["get", "list", "create", "patch", "delete"]) {
    const spec = { user, resourceAttributes: { namespace, resource: resources.at(-1), verb } };
    await eventually(async () =>
      expect((await w.admin.create(SubjectAccessReview, { spec })).status.allowed).toBe(
        verbs.includes(verb),
      ),
    );
  }
}
