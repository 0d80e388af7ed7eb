import { startServers } from "../../src/testing/control-plane.ts";
import { Widget } from "./widget.ts";
import { streamsLists } from "./streams-lists.ts";

/** One control plane for all tests that do not restart it. Each of them has its own namespace. */
export default async function setUp({ provide }) {
  const { plane, servers } = await startServers({
    crds: [Widget],
    controllerManager: true,
    apiServerFlags: ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"],
  });
  const { url, cert, key } = servers.asUpstream();
  provide("plane", {
    url,
    cert,
    key,
    kubeconfig: plane.kubeconfigPath,
    kubectl: plane.kubectlPath,
    streams: await streamsLists(plane.client),
  });
  return plane.stop;
}
