import { join } from "node:path";
import { ConfigMap, Deployment, Lease, Namespace, Pod } from "keelson/kinds";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { eventually, test } from "../../support/world.ts";
import { deployedPod, keelson, project } from "../../support/cli.ts";

test.concurrent(
  "the manifests are stable, pass the restricted profile, and their account alone runs the operator",
  async ({ w }) => {
    project(w, { type: "commonjs" });
    const print = async () =>
      (
        await keelson(w, ["manifests", "operator.ts", "--image", "example.com/a:1"], {
          env: { KUBECONFIG: "/nonexistent" },
        }).ended
      ).stdout;
    const [text, again] = await Promise.all([print(), print()]);
    expect(
      parseAllDocuments(text)
        .map((document) => document.get("kind"))
        .join(" "),
    ).toBe(
      "CustomResourceDefinition Namespace ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding Deployment",
    );
    expect(again).toBe(text);
    await w.kubectl(["apply", "--warnings-as-errors", "-f", "-"], { input: text });
    const key = { namespace: `${w.ns}-system`, name: w.ns };
    const { replicas, template } = (await w.admin.get(Deployment, key)).spec;
    expect([
      replicas,
      (await w.admin.get(Namespace, { name: key.namespace })).metadata.labels[
        "pod-security.kubernetes.io/enforce"
      ],
    ]).toEqual([2, "restricted"]);
    await w.admin.create(Pod, { metadata: key, spec: template.spec });
    await expect(w.admin.create(Pod, deployedPod({ ...key, name: "lax" }, "a"))).rejects.toThrow(
      /violates PodSecurity/,
    );

    const KUBECONFIG = w.kubeconfig({
      user: { token: await w.token(key.name, key.namespace) },
      context: { namespace: key.namespace },
    });
    const env = Object.fromEntries(
      template.spec.containers[0].env.map(({ name, value }) => [name, value]),
    );
    const run = keelson(
      w,
      ["run", "--leader-elect", "operator.ts", "--health-port", "0", "--metrics-port", "off"],
      {
        env: { ...env, KUBECONFIG },
      },
    );
    await eventually(() => w.kubectl(["apply", "-n", w.ns, "-f", join(w.folder, "samples")]));
    await eventually(async () =>
      expect((await w.admin.get(ConfigMap, w.key("hello")))?.data, run.stderr).toEqual({
        text: "Hello, world!",
      }),
    );
    await eventually(async () =>
      expect(
        (await fetch(`http://127.0.0.1:${/"health":(\d+)/.exec(run.stderr)[1]}/readyz`)).status,
      ).toBe(200),
    );
    run.child.kill("SIGTERM");
    expect([
      (await run.ended).code,
      (await w.admin.get(Lease, key)).spec.holderIdentity,
      (await w.events()).length,
    ]).toEqual([0, "", 1]);
  },
);

test.concurrent(
  "installs in two namespaces share no binding, and a kind may have one definition",
  async ({ w }) => {
    const source = project(w);
    const manifests = (...flags) =>
      keelson(w, ["manifests", "operator.ts", "--image", "a", ...flags]).ended;
    const bindingIn = async (namespace) =>
      parseAllDocuments((await manifests("-n", namespace)).stdout)
        .find((document) => document.get("kind") === "ClusterRoleBinding")
        .getIn(["metadata", "name"]);
    expect(await Promise.all(["one", "two", `${w.ns}-system`].map(bindingIn))).toEqual([
      `${w.ns}:one`,
      `${w.ns}:two`,
      w.ns,
    ]);

    w.file(
      "operator.ts",
      `${source}
    const Next = defineResource({ ...Greeting.definition, apiVersion: Greeting.apiVersion.replace("v1", "v2") } as never);
    operator.controller(Next, { name: "next", reconcile() {} });`,
    );
    expect(await manifests()).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/is defined twice/),
    });
  },
);
