import { mkdtemp, rm, statfs } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CustomResourceDefinition } from "../../src/kinds/index.ts";
import { startServers } from "../../src/testing/control-plane.ts";
import { Widget } from "./widget.ts";
import { streamsLists } from "./streams-lists.ts";

/**
 * Despite --unsafe-no-fsync, etcd waits for the disk at each snapshot and each new log file, and
 * fails its requests if that takes over 5 s. Only a shared plane is written to enough for either.
 * macOS has no /dev/shm, and in a container it is often too small.
 */
async function folderInMemory() {
  const space = await statfs("/dev/shm").catch(() => undefined);
  return space && space.bavail * space.bsize > 3e9 ? "/dev/shm" : undefined;
}

async function start() {
  const options = {
    crds: [Widget],
    controllerManager: true,
    apiServerFlags: ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"],
  };
  const { plane, servers } = await startServers(options, await folderInMemory());
  const { url, cert, key } = servers.asUpstream();
  const releases = await mkdtemp(join(tmpdir(), "keelson-releases-"));
  const access = {
    url,
    cert,
    key,
    kubeconfig: plane.kubeconfigPath,
    kubectl: plane.kubectlPath,
    streams: await streamsLists(plane.client),
  };
  async function stop() {
    await rm(releases, { recursive: true });
    const crds = await plane.client.list(CustomResourceDefinition).finally(plane.stop);
    const left = crds.filter(({ spec }) => spec.conversion.strategy === "Webhook");
    for (const { metadata } of left) {
      console.error(`A test left ${metadata.name} with a conversion webhook. Use shopsOf(w).`);
      process.exitCode = 1; // An error thrown here would not fail the run.
    }
  }
  return { access, releases, stop };
}

/** One control plane for all tests that do not restart it. Each of them has its own namespace. */
export default async function setUp({ provide, vitest }) {
  // Vitest loads this file once for each project, and the first starts the plane for all.
  const isFirst = vitest.sharedPlane === undefined;
  vitest.sharedPlane ??= start();
  const { access, releases, stop } = await vitest.sharedPlane;
  provide("plane", access);
  provide("releases", releases);
  return isFirst ? stop : undefined;
}
