import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, Deployment } from "keelson/kinds";
import { expect } from "vitest";
import { cli, root } from "./processes.ts";
import { eventually } from "./world.ts";

export const keelson = (w, args, options) =>
  w.launch([...cli, ...args], { cwd: w.folder, ...options });

/** The template as a project that uses this checkout, with a group of its own. */
export function project(w, manifest = { type: "module" }) {
  mkdirSync(join(w.folder, "node_modules"));
  symlinkSync(root, join(w.folder, "node_modules/keelson"));
  for (const name of ["zod", "@types"])
    symlinkSync(`${root}node_modules/${name}`, join(w.folder, "node_modules", name));
  cpSync(`${root}template/samples`, join(w.folder, "samples"), { recursive: true });
  w.file("package.json", JSON.stringify(manifest));
  const source = readFileSync(`${root}template/operator.ts`, "utf8").replace("my-operator", w.ns);
  w.file("operator.ts", source);
  return source;
}

export const deployedPod = (metadata, image) => ({
  metadata,
  spec: { containers: [{ name: "a", image }] },
});

/** The server's check of owner references learns of a new CRD up to 30 s late, and responds with a 403 until then. */
async function awaitOwnerKind(w, { kubeconfig, owner }) {
  const client = await w.open({ kubeconfig });
  const ownerReferences = [{ ...owner, name: "a", uid: "1", blockOwnerDeletion: true }];
  const metadata = { ...w.key("probe"), ownerReferences };
  await eventually(() => client.create(ConfigMap, { metadata }, { dryRun: true }));
}

/**
 * Does what the kubelet would: runs the program with the Deployment's variables and its ServiceAccount. Resolves when it is ready.
 * `owner` is the type of a new CRD whose objects must be able to own ConfigMaps from the first run on.
 */
export async function runDeployed(w, { key, owner, program = [...cli, "run", "operator.ts"] }) {
  const { serviceAccountName, containers } = (await w.admin.get(Deployment, key)).spec.template
    .spec;
  const user = { token: (await w.admin.createToken({ ...key, name: serviceAccountName })).token };
  const env = Object.fromEntries(containers[0].env.map(({ name, value }) => [name, value]));
  const KUBECONFIG = w.kubeconfig({ user, context: { namespace: key.namespace } });
  if (owner) await awaitOwnerKind(w, { kubeconfig: KUBECONFIG, owner });
  const run = w.launch([...program, "--health-port", "0", "--metrics-port", "off"], {
    cwd: w.folder,
    env: { ...env, KUBECONFIG },
  });
  await eventually(async () => {
    expect(run.stderr).toMatch(/"health":\d+/);
    const response = await fetch(`http://127.0.0.1:${/"health":(\d+)/.exec(run.stderr)[1]}/readyz`);
    expect(await response.text(), run.stderr).toBe("ok\n");
  }, 60_000);
  return Object.assign(run, {
    stop: () => {
      run.child.kill("SIGTERM");
      return run.ended;
    },
  });
}
