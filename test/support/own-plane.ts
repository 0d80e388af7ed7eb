import { startServers } from "../../src/testing/control-plane.ts";
import { streamsLists } from "./streams-lists.ts";
import { Widget } from "./widget.ts";
import { createWorld } from "./world.ts";

/** A world on a control plane that the test may restart or break. */
export async function ownWorld(options = {}) {
  const { plane, servers } = await startServers({ crds: [Widget], ...options });
  const world = await createWorld({
    ...servers.asUpstream(),
    kubeconfig: plane.kubeconfigPath,
    kubectl: plane.kubectlPath,
    streams: await streamsLists(plane.client),
  });
  return { ...world, control: plane, servers, end: () => world.end().finally(plane.stop) };
}
