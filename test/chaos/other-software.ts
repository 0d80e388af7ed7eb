// A backup tool and somebody else's mutating webhook, as the chaos run meets them.
import assert from "node:assert/strict";
import { ConfigMap, Secret } from "keelson/kinds";
import { startWebhook } from "../support/admission.ts";
import { restore } from "../support/backup.ts";
import { Widget } from "../support/widget.ts";
import { namespace, until } from "./until.ts";

/** It rewrites every child's image at its creation, and that of each first child at every write. */
export function startMirror(client, upstream) {
  return startWebhook(client, {
    ...upstream,
    namespace,
    kind: ConfigMap,
    operations: ["CREATE", "UPDATE"],
    mutate: ({ metadata, data }) =>
      data?.image && (!metadata.resourceVersion || metadata.name.endsWith("-0"))
        ? [{ op: "replace", path: "/data/image", value: "mirror/app" }]
        : [],
    probe: () =>
      client.create(ConfigMap, { metadata: { namespace, name: "probe" } }, { dryRun: true }),
  });
}

/** Touches every child as a third party would, and checks that the runs which follow write none. */
export async function checkChildrenRest(client, { proxy, runsOf }) {
  const writes = () =>
    proxy.requests(({ verb, resource }) => resource === "configmaps" && verb === "patch").length;
  const before = writes();
  const children = (await client.list(ConfigMap, { namespace, labels: "owner" })).filter(
    ({ metadata }) => metadata.ownerReferences,
  );
  assert(
    children.some(({ data }) => data.image === "mirror/app"),
    "the webhook changed no child",
  );
  // The second run of an owner shows that its first has ended.
  for (const touched of ["once", "twice"]) {
    for (const { metadata } of children) {
      const runs = runsOf(metadata.labels.owner);
      await client.patch(ConfigMap, metadata, {
        merge: { metadata: { annotations: { touched } } },
      });
      await until("a changed child ran no owner", () => runsOf(metadata.labels.owner) > runs);
    }
  }
  assert.equal(writes(), before, "a child was written although nothing of ours had changed");
}

/** The faults, and a check that what they restored or copied has outlasted all later ones. */
export function backupTool(client) {
  const kept = [];
  let owners = 0;
  const keep = (kind, object) => kept.push({ kind, object });

  /** An owner with a ConfigMap by reference, and a password by label. */
  async function backUp() {
    const key = { namespace, name: `saved${owners++}` };
    const metadata = { ...key, labels: { saved: "true" } };
    await client.create(Widget, { metadata, spec: { size: 1, text: "saved" } });
    const children = () =>
      Promise.all([
        client.get(ConfigMap, { namespace, name: `${key.name}-0` }),
        client.get(Secret, key),
      ]);
    await until("the owner got no children", async () => (await children()).every(Boolean));
    const [map, password] = await children();
    async function remove() {
      await client.delete(Widget, key);
      await until("the owner or a child of it has stayed", async () =>
        [await client.get(Widget, key), ...(await children())].every((each) => !each),
      );
    }
    return { key, owner: await client.get(Widget, key), map, password, remove };
  }

  const faults = {
    async "restore from a backup"() {
      const { owner, map, password, remove } = await backUp();
      await remove();
      keep(Secret, await restore(client, Secret, password));
      keep(ConfigMap, await restore(client, ConfigMap, map));
      await restore(client, Widget, owner);
    },
    async "copy the children"() {
      const { key, map, password, remove } = await backUp();
      const name = `${key.name}-copy`;
      const { ownerReferences } = map.metadata;
      const copy = await restore(client, ConfigMap, map, { name, ownerReferences, labels: {} });
      keep(Secret, await restore(client, Secret, password, { name }));
      keep(Secret, await restore(client, Secret, password, { namespace: "kube-public" }));
      await client.patch(Widget, key, { merge: { spec: { size: 0, text: "pruned" } } });
      await until(
        "the owner has not pruned",
        async () => (await client.get(Widget, key)).status?.note === "pruned",
      );
      assert(await client.get(ConfigMap, copy.metadata), "a copy was pruned");
      await remove();
    },
  };

  async function check() {
    for (const { kind, object } of kept) {
      const stored = await client.get(kind, object.metadata);
      assert.deepEqual(
        [stored?.metadata.uid, stored?.data.password],
        [object.metadata.uid, object.data.password],
        `${kind.kind} ${object.metadata.name} was lost`,
      );
    }
    return kept.length;
  }
  return { faults, check };
}
