import { Database } from "../../examples/database/operator.ts";
import { Tenant } from "../../examples/tenant/operator.ts";
import { WebApp } from "../../examples/webapp/operator.ts";
import { startServers } from "../../src/testing/control-plane.ts";
import { Widget } from "./widget.ts";
import { streamsLists } from "./streams-lists.ts";

/** One control plane for all tests that do not restart it. Each of them has its own namespace. */
export default async function setUp({ provide }) {
  const { plane, servers } = await startServers({
    crds: [Widget, Tenant, WebApp, Database],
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
