import { ClusterRoleBinding, Job, PersistentVolumeClaim, Secret, StatefulSet } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import operator, { Database } from "../../../examples/database/operator.ts";
import { ownWorld } from "../../support/own-plane.ts";
import { root } from "../../support/processes.ts";

test("the Database example lives its whole life under exactly its derived and declared rules", async () => {
  const w = await ownWorld();
  onTestFinished(w.end);
  const { settled } = await w.control.run(operator, { logger: w.logs.logger });
  const key = w.key("orders");
  const setStatus = (kind, name, status) =>
    w.admin.patch(kind, w.key(name), { merge: { status }, subresource: "status" });
  const shows = async (status) => {
    await settled();
    expect((await w.admin.get(Database, key)).status).toMatchObject(status);
  };
  const binding = () => w.admin.get(ClusterRoleBinding, { name: `database:${w.ns}:orders` });
  await w.kubectl(["apply", "-n", w.ns, "-f", `${root}examples/database/samples`]);
  await shows({ conditions: [{ status: "False", reason: "ServerNotReady" }] });
  expect((await w.admin.get(StatefulSet, key)).spec.template).toMatchObject({
    metadata: { labels: { team: "shop" } },
    spec: { containers: [{ resources: { requests: { cpu: "1" } }, env: [{ name: "PASSWORD" }] }] },
  });
  const { data } = await w.admin.get(Secret, key);

  await setStatus(StatefulSet, "orders", {
    observedGeneration: 1,
    replicas: 1,
    readyReplicas: 1,
    currentReplicas: 1,
    updatedReplicas: 1,
  });
  await shows({ conditions: [{ status: "True" }] });
  const [job, another] = await w.admin.list(Job, { namespace: w.ns });
  expect(another).toBeUndefined();
  await setStatus(Job, job.metadata.name, { succeeded: 1 });
  await shows({ lastBackup: "first" });
  expect(await w.admin.list(Job, { namespace: w.ns })).toEqual([]);

  await w.edit(Database, "orders", { spec: { storage: "1000Mi" } });
  await shows({
    conditions: [
      { status: "False", reason: "StorageShrunk" },
      { type: "Stalled", status: "True" },
    ],
  });
  await w.applyAll([
    {
      apiVersion: "storage.k8s.io/v1",
      kind: "StorageClass",
      metadata: { name: w.ns },
      provisioner: "example.com/a",
      allowVolumeExpansion: true,
    },
  ]);
  await w.edit(PersistentVolumeClaim, "orders", { spec: { storageClassName: w.ns } });
  await setStatus(PersistentVolumeClaim, "orders", { phase: "Bound" });
  await w.edit(Database, "orders", { spec: { storage: "1.5Gi" } });
  await shows({ conditions: [{ status: "True" }] });
  expect((await w.admin.get(PersistentVolumeClaim, key)).spec.resources.requests).toEqual({
    storage: "1536Mi",
  });
  expect((await w.admin.get(Secret, key)).data).toEqual(data);

  expect(await binding()).toBeDefined();
  await w.admin.delete(Database, key);
  await settled();
  expect([await w.admin.get(Database, key), await binding()]).toEqual([undefined, undefined]);
});
