import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  ConfigMap,
  Deployment,
  Lease,
  Namespace,
  Pod,
  ValidatingWebhookConfiguration,
} from "keelson/kinds";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { cli, root } from "../../support/processes.ts";
import { eventually, test } from "../../support/world.ts";
import { deployedPod, keelson, project, runDeployed } from "../../support/cli.ts";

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
      "CustomResourceDefinition Namespace ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding Deployment Service PodDisruptionBudget",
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

    const owner = { apiVersion: "example.com/v1", kind: "Greeting" };
    const run = await runDeployed(w, { key, owner });
    await eventually(() => w.kubectl(["apply", "-n", w.ns, "-f", join(w.folder, "samples")]));
    await eventually(async () =>
      expect((await w.admin.get(ConfigMap, w.key("hello")))?.data, run.stderr).toEqual({
        text: "Hello, world!",
      }),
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

const kindsIn = (text) =>
  parseAllDocuments(text)
    .map((document) => document.get("kind"))
    .join(" ");
const withWebhook = (source) =>
  `${source}\noperator.validator(Greeting, { labels: { checked: "yes" } });`;

test.concurrent(
  "--only needs no image, and webhooks, cert-manager and shards each add their objects",
  async ({ w }) => {
    w.file("operator.ts", withWebhook(project(w)));
    const print = (flags) => keelson(w, ["manifests", "operator.ts", ...flags.split(" ")]).ended;
    const [crds, rbac, all, wrong] = await Promise.all(
      [
        "--only crds",
        "--only rbac",
        "--image a --cert-manager --shards 3",
        "--image a --format helm",
      ].map(print),
    );
    expect([crds, rbac].map(({ stdout }) => kindsIn(stdout))).toEqual([
      "CustomResourceDefinition",
      "ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding",
    ]);
    expect(kindsIn(all.stdout)).toMatch(
      /PodDisruptionBudget Service Issuer Certificate Certificate Issuer ValidatingWebhookConfiguration$/,
    );
    for (const text of [
      "replicas: 3",
      "KEELSON_SHARD",
      "KEELSON_WEBHOOK_CERT_DIR",
      `inject-ca-from: ${w.ns}-system/${w.ns}-webhook`,
    ])
      expect(all.stdout).toContain(text);
    expect([all.stdout.includes("secrets"), wrong]).toMatchObject([
      false,
      { code: 2, stderr: expect.stringContaining("--out") },
    ]);
  },
);

test.concurrent(
  "a folder's other files are never overwritten or removed, and its own are kept up to date",
  async ({ w }) => {
    const source = project(w);
    const write = (format) =>
      keelson(w, ["manifests", "operator.ts", "--image", "a", "--format", format, "--out", "out"])
        .ended;
    const path = (name) => join(w.folder, "out", name);
    w.file("operator.ts", withWebhook(source));
    await write("yaml");
    expect(existsSync(path("5-webhooks.yaml"))).toBe(true);

    w.file("operator.ts", source);
    writeFileSync(path("kustomization.yaml"), "mine");
    expect(await write("kustomize")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/Nothing was written.*: kustomization.yaml/),
    });
    expect(existsSync(path("5-webhooks.yaml"))).toBe(true);
    // As git may check it out on Windows.
    writeFileSync(
      path("1-crds.yaml"),
      `\ufeff${readFileSync(path("1-crds.yaml"), "utf8").replaceAll("\n", "\r\n")}`,
    );
    expect((await write("yaml")).code).toBe(0);
    expect([
      readdirSync(path(".")).join(" "),
      readFileSync(path("kustomization.yaml"), "utf8"),
    ]).toEqual([
      "1-crds.yaml 2-namespace.yaml 3-rbac.yaml 4-deployment.yaml kustomization.yaml",
      "mine",
    ]);
  },
);

test.concurrent(
  "a Kustomize overlay moves the operator, and applying it again keeps caBundle",
  async ({ w }) => {
    // It runs in all namespaces, and with the template's group would serve other tests' Greetings too.
    w.file(
      "operator.ts",
      withWebhook(project(w).replace("example.com/v1", `${w.ns}.example.com/v1`)),
    );
    await keelson(
      w,
      "manifests operator.ts --image a:1 --format kustomize --out base -n base".split(" "),
    ).ended;
    const apply = async (newTag) => {
      w.file(
        "kustomization.yaml",
        JSON.stringify({ resources: ["base"], namespace: w.ns, images: [{ name: "a", newTag }] }),
      );
      const input = await w.kubectl(["kustomize", w.folder]);
      await w.kubectl(["apply", "-f", "-"], { input });
      return input;
    };
    await apply("2");
    const key = w.key(w.ns);
    const run = await runDeployed(w, {
      key,
      program: [...cli, "run", "operator.ts", "--webhook-port", "0"],
    });
    const bundle = async () =>
      (await w.admin.get(ValidatingWebhookConfiguration, { name: `${w.ns}.base` }))?.webhooks[0]
        .clientConfig;
    const before = await bundle();
    expect(before).toMatchObject({ caBundle: expect.any(String), service: { namespace: w.ns } });
    await run.stop();

    const input = await apply("3");
    expect([
      await bundle(),
      (await w.admin.get(Deployment, key)).spec.template.spec.containers[0].image,
    ]).toEqual([before, "a:3"]);
    await w.kubectl(["delete", "-l", "app.kubernetes.io/name", "-f", "-"], { input });
    expect([await bundle(), await w.admin.get(Deployment, key)]).toEqual([undefined, undefined]);
  },
);

test.concurrent(
  "docs prints a reference without a cluster, or says that there is no resource",
  async ({ w }) => {
    const source = project(w);
    const docs = () =>
      keelson(w, ["docs", "operator.ts"], { env: { KUBECONFIG: "/nonexistent" } }).ended;
    expect(await docs()).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("| `spec.who` | string | yes |"),
    });
    w.file(
      "operator.ts",
      source
        .replace("controller(Greeting", "controller(ConfigMap")
        .replace("manageReady: true,", ""),
    );
    expect(await docs()).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nothing to document"),
    });
  },
);

test.concurrent(
  "--only remote-rbac prints what each other cluster must grant, which the hub's role lacks",
  async ({ w }) => {
    const printed = (example, part) =>
      keelson(w, ["manifests", `${root}examples/${example}/operator.ts`, "--only", part]).ended;
    const [remote, own, none] = await Promise.all([
      printed("fleet", "remote-rbac"),
      printed("fleet", "rbac"),
      printed("webapp", "remote-rbac"),
    ]);
    const objects = parseAllDocuments(remote.stdout).map((each) => each.toJS());
    expect(objects.map(({ kind }) => kind)).toEqual([
      "Namespace",
      "ServiceAccount",
      "ClusterRole",
      "ClusterRoleBinding",
    ]);
    expect(objects[2].rules).toEqual([
      {
        apiGroups: [""],
        resources: ["configmaps"],
        verbs: ["create", "delete", "get", "list", "patch", "watch"],
      },
      {
        apiGroups: [""],
        resources: ["namespaces"],
        resourceNames: ["kube-system"],
        verbs: ["get"],
      },
    ]);
    expect(own.stdout).toContain("secrets");
    expect(own.stdout).not.toContain("configmaps");
    expect(none).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("uses no other clusters"),
    });
  },
);
