import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Lease, Pod } from "keelson/kinds";
import { expect, onTestFailed } from "vitest";
import { helmIn } from "../../support/helm.ts";
import { root } from "../../support/processes.ts";
import { eventually } from "../../support/world.ts";
import { loadBundle, run } from "./images.ts";

/** Pods take their time on a busy machine. */
export const soon = (assertion) => eventually(assertion, 240_000);

export const isReady = ({ status }) =>
  status.conditions?.some((each) => each.type === "Ready" && each.status === "True") ?? false;

/** Writes the chart of the folder's operator.ts, with the `keelson` that the folder has. */
export function writeChart(folder, image) {
  const flags = ["--image", image, "--format", "helm", "--out", "chart"];
  return run(
    [
      process.execPath,
      "node_modules/keelson/dist/cli/main.js",
      "manifests",
      "operator.ts",
      ...flags,
    ],
    { cwd: folder },
  );
}

/** Makes an image and a chart of the source with a release of Keelson. Gives the chart's folder. */
export async function packaged(w, { source, tag = "1", keelson = root }) {
  const folder = join(w.folder, tag);
  mkdirSync(join(folder, "node_modules"), { recursive: true });
  symlinkSync(keelson, join(folder, "node_modules/keelson"));
  symlinkSync(`${root}node_modules/zod`, join(folder, "node_modules/zod"));
  w.file(`${tag}/package.json`, '{ "type": "module" }');
  w.file(`${tag}/operator.ts`, source);
  const image = `localhost/${w.ns}:${tag}`;
  await run(
    [process.execPath, join(keelson, "dist/cli/main.js"), "build", "operator.ts", "--out", "build"],
    { cwd: folder },
  );
  await Promise.all([loadBundle(image, folder), writeChart(folder, image)]);
  return join(folder, "chart");
}

/** A release in a namespace of its own, under the restricted profile. A failed test prints its Pods' logs. */
export async function release(w, name) {
  const namespace = await w.namespace({ "pod-security.kubernetes.io/enforce": "restricted" });
  const helm = await helmIn(w);
  const pods = () =>
    w.admin.list(Pod, { namespace, labels: { "app.kubernetes.io/instance": name } });
  let report = "";
  w.defer(async () => {
    const show = (line) => w.kubectl([...line.split(" "), "-n", namespace]).catch(String);
    report =
      (await show("get pods")) +
      (await show("events --types Warning")) +
      (await show("logs -l app.kubernetes.io/instance --prefix --tail 30"));
  });
  onTestFailed(() => console.error(report));
  return {
    namespace,
    pods,
    deploy: (chart, values = {}) =>
      helm(
        `upgrade --install ${name} ${chart} -n ${namespace} --wait --timeout 5m -f ${w.file("values.json", JSON.stringify(values))}`,
      ),
    uninstall: async () => {
      await helm(`uninstall ${name} -n ${namespace}`);
      await soon(async () => expect(await pods()).toEqual([]));
    },
    /** Resolves when there are just this many Pods, all ready, none of which has ever been restarted. */
    ready: (count) =>
      soon(async () => {
        const all = await pods();
        expect(
          all.map((pod) => [
            isReady(pod),
            pod.metadata.deletionTimestamp,
            pod.status.containerStatuses?.[0].restartCount,
          ]),
        ).toEqual(Array.from({ length: count }, () => [true, undefined, 0]));
        return all;
      }),
    leader: () =>
      soon(async () => {
        const { holderIdentity } = (await w.admin.get(Lease, { namespace, name })).spec;
        const found = (await pods()).find(({ metadata }) =>
          holderIdentity.startsWith(metadata.name),
        );
        expect(found).toBeDefined();
        return found;
      }),
    logOf: ({ metadata }) => w.kubectl(["logs", metadata.name, "-n", namespace]),
  };
}

/** What a script prints in a Pod of the distroless image. */
export async function nodeIn(w, pod, script) {
  const { stdout, stderr, exitCode } = await w.admin.exec(pod.metadata, {
    command: ["/nodejs/bin/node", "--print", script],
  });
  expect([exitCode, stderr]).toEqual([0, ""]);
  return stdout.trim();
}
