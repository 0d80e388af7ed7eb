import { join } from "node:path";
import { ClusterRole, ConfigMap, Lease, Pod } from "keelson/kinds";
import { expect } from "vitest";
import { test, times } from "../support/world.ts";
import { buildImage, loadImage } from "./support/images.ts";
import { nodeIn, release, soon, writeChart } from "./support/pods.ts";

const Greeting = {
  apiVersion: "example.com/v1",
  kind: "Greeting",
  plural: "greetings",
  scope: "Namespaced",
};

test("the template's image is installed, loses its leader, is sharded and scaled, and is uninstalled", async ({
  w,
}) => {
  const context = join(process.env.E2E_SCRATCH, "template");
  const image = "localhost/template:1";
  await buildImage(image, { context });
  await Promise.all([loadImage(image), writeChart(context, image)]);
  const chart = join(context, "chart");
  const { deploy, ready, leader, logOf, uninstall, namespace } = await release(w, "template");
  async function greets(who) {
    await times(20, (index) =>
      w.admin.apply(Greeting, { metadata: w.key(`g${index}`), spec: { who } }),
    );
    await soon(async () => {
      const maps = await w.admin.list(ConfigMap, { namespace: w.ns });
      expect(maps.filter(({ data }) => data.text === `Hello, ${who}!`)).toHaveLength(20);
    });
  }

  await deploy(chart);
  const replicas = await ready(2);
  await greets("first");
  const first = await leader();
  const standby = replicas.find(({ metadata }) => metadata.uid !== first.metadata.uid);
  expect(await logOf(standby)).toMatch(new RegExp(`on standby, as ${first.metadata.name}`));
  expect(await nodeIn(w, first, "process.getuid()")).toBe("65532");

  await w.admin.delete(Pod, first.metadata, { gracePeriodSeconds: 0 });
  await greets("after the kill");
  expect((await leader()).metadata.uid).not.toBe(first.metadata.uid);

  // As OpenShift would assign it: in no passwd file, and in the group root.
  const podSecurityContext = { runAsUser: 1_000_680_000, runAsGroup: 0 };
  for (const count of [3, 1, 2]) {
    await deploy(chart, { podSecurityContext, sharding: { enabled: true }, replicas: count });
    await greets(`${count} shards`);
    const [pod] = await ready(count);
    expect(await nodeIn(w, pod, "process.getuid()")).toBe("1000680000");
    await soon(async () => {
      const leases = await w.admin.list(Lease, { namespace, labels: "keelson.dev/shard-group" });
      const sizes = leases.map(
        ({ metadata }) =>
          BigInt(`0x${metadata.annotations["keelson.dev/buckets"]}`).toString(2).replaceAll("0", "")
            .length,
      );
      expect([
        sizes.length,
        sizes.reduce((a, b) => a + b),
        Math.min(...sizes) > 200 / count,
      ]).toEqual([count, 256, true]);
    });
  }

  await uninstall();
  expect(
    await w.admin.list(ClusterRole, { labels: { "app.kubernetes.io/instance": "template" } }),
  ).toEqual([]);
  expect((await w.admin.get(Lease, { namespace, name: "template" })).metadata.labels).toMatchObject(
    { "app.kubernetes.io/instance": "template" },
  );
  expect(await w.admin.list(Greeting, { namespace: w.ns })).toHaveLength(20);
});
