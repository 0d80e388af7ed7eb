import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { withContender } from "./contender.js";
import { Widget } from "./contenders/widget.js";
import { inParallel, inTurn, type Setting } from "./setting.js";

export async function createTenants({ client, sizes }: Setting): Promise<void> {
  await inParallel(sizes.namespaces, async (index) => {
    const metadata = { namespace: `tenant-${index}`, name: "app" };
    await client.create(Namespace, {
      metadata: { name: metadata.namespace, labels: { tenant: "true" } },
    });
    await client.create(Widget, { metadata, spec: { text: "" } });
    await client.create(ConfigMap, { metadata, data: { index: String(index) } });
    await client.create(Secret, { metadata, stringData: { index: String(index) } });
  });
}

/** The same objects, selected by their namespaces' label and then cluster-wide. */
export async function measureNamespaces(setting: Setting): Promise<void> {
  for (const scope of ["by-label", "cluster-wide"]) {
    const env = { KUBECONFIG: setting.kubeconfig, COUNT: setting.sizes.namespaces, SCOPE: scope };
    for (const [name, program] of inTurn(setting, { contender: "namespaces" })) {
      await withContender({ program, env }, async (contender) => {
        await contender.until("converged");
        const { cpuMs, peakMiB } = contender.usage();
        setting.record(`Namespaces (${scope}): CPU, ms`, name, cpuMs);
        setting.record(`Namespaces (${scope}): peak RSS, MiB`, name, peakMiB);
      });
    }
  }
}
