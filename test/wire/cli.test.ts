import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { toCrd } from "keelson";
import { ConfigMap, Deployment, Lease, Namespace, Pod } from "keelson/kinds";
import { expect } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { z } from "zod";
import { checkPolicy } from "../../examples/policy-checker/checker.ts";
import { cli, root } from "../support/processes.ts";
import { uniqueResource } from "../support/widget.ts";
import { eventually, test } from "../support/world.ts";

const keelson = (w, args, options) => w.launch([...cli, ...args], { cwd: w.folder, ...options });
const deployedPod = (metadata, image) => ({
  metadata,
  spec: { containers: [{ name: "a", image }] },
});

/** The template as a project that uses this checkout, with a group of its own. */
function project(w, manifest = { type: "module" }) {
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

test.concurrent(
  "help has examples, and errors have conventional codes and no stack unless asked",
  async ({ w }) => {
    const ended = (...args) => keelson(w, args).ended;
    expect(await ended("--version")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/),
    });
    expect(await ended("run", "--help")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Examples:"),
    });
    expect((await ended("nonesuch")).code).toBe(2);
    expect(await ended("run", "none.ts")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^keelson: There is no file none.ts[^\n]*\n$/),
    });
    expect((await ended("run", w.file("empty.js", ""), "--debug")).stderr).toMatch(
      /export default operator[^]*\n +at /,
    );
  },
);

test.concurrent("init overwrites nothing", async ({ w }) => {
  w.file("README.md", "mine");
  expect(await keelson(w, ["init", "."]).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("already has: README.md"),
  });
  const files = readdirSync(w.folder).filter((name) => !/^[\da-f-]+\.json$/.test(name));
  expect([files, readFileSync(join(w.folder, "README.md"), "utf8")]).toEqual([
    ["README.md"],
    "mine",
  ]);
});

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
  "dev shows runs and Events, survives a syntax error, and reloads while the cluster keeps its state",
  async ({ w }) => {
    const source = project(w);
    const run = keelson(w, ["dev", "operator.ts"], { env: { KUBECONFIG: "/nonexistent" } });
    await eventually(
      () =>
        expect(run.stdout, run.stderr).toMatch(
          /Normal Greeted: Hello, world!\n.* greeting default\/hello {2}success in \d+ ms {2}\(start\)/,
        ),
      120_000,
    );
    const config = /--kubeconfig "([^"]+)"/.exec(run.stdout)[1];
    await w.kubectl(
      ["patch", "greeting", "hello", "--type=merge", "-p", '{"spec":{"who":"edited"}}'],
      { config },
    );
    w.file("operator.ts", `${source}\nconst = ;`);
    await eventually(() =>
      expect(run.stderr + run.stdout).toMatch(/operator\.ts:\d+:\d+[^]*Save a file to try again/),
    );
    w.file("operator.ts", source.replace("Hello,", "Goodbye,"));
    await eventually(() => expect(run.stdout).toContain("Goodbye, edited!"));
    run.child.kill("SIGINT");
    expect((await run.ended).code).toBe(0);
  },
);

test.concurrent(
  "types turns CRDs from files and from the cluster into kinds that compile",
  async ({ w }) => {
    project(w);
    const spec = z.object({
      port: z.union([z.int(), z.string()]),
      note: z.string().nullable().optional().describe("Ends */ early"),
      mode: z.enum(["a", "b"]),
      free: z.unknown().optional(),
      tags: z.record(z.string(), z.array(z.int())),
    });
    const crd = toCrd(uniqueResource(spec, { kind: "HTTPThing" }));
    crd.spec.versions.push({ ...crd.spec.versions[0], name: "v1beta1", storage: false });
    await w.applyAll([crd]);
    const fromFile = await keelson(w, ["types", "-"], {
      input: `kind: Namespace\n---\n${stringify(crd)}`,
    }).ended;
    const fromCluster = await keelson(w, ["types", "--from-cluster", crd.spec.group]).ended;
    expect(fromCluster.stdout.split("\n").toSorted(), fromFile.stderr).toEqual(
      fromFile.stdout.split("\n").toSorted(),
    );
    w.file("things.ts", fromFile.stdout);
    const use = `import { connect } from "keelson";
    import { HTTPThing, HTTPThingV1beta1 } from "./things.js";
    const client = await connect();
    const { spec } = await client.create(HTTPThing, { metadata: { namespace: client.namespace, name: "a" }, spec: { port: 1, mode: "a", note: null, tags: { a: [1] } } });
    const port: number | string = spec.port;
    // @ts-expect-error
    const mode: "c" = spec.mode;
    console.log(port, (await client.list(HTTPThingV1beta1))[0]?.spec.tags.a?.[0]?.toFixed());`;
    w.file("use.ts", use);
    w.file(
      "tsconfig.json",
      JSON.stringify({
        compilerOptions: { strict: true, module: "nodenext", types: ["node"], skipLibCheck: true },
        files: ["use.ts"],
      }),
    );
    expect(await w.launch([`${root}node_modules/.bin/tsc`, "-p", w.folder]).ended).toMatchObject({
      code: 0,
      stdout: "",
    });
    expect((await w.launch([process.execPath, join(w.folder, "use.js")]).ended).stdout).toBe(
      "1 1\n",
    );
  },
);

test.concurrent("the policy checker and the Pod phases examples work", async ({ w }) => {
  const stopping = new AbortController();
  const checking = checkPolicy(w.client, stopping.signal);
  const phases = w.launch([process.execPath, "--import", "tsx", "examples/pod-phases/main.ts"]);
  await eventually(() => expect(phases.stdout).toBe("0 pods\n"));
  await w.admin.create(Pod, deployedPod(w.key("loose"), "a:latest"));
  await w.admin.create(Pod, deployedPod(w.key("pinned"), `a@sha256:${"0".repeat(64)}`));
  await eventually(async () =>
    expect((await w.admin.get(ConfigMap, w.key("policy-checker-status"))).data.status).toContain(
      "pods: 2\nviolations: 1",
    ),
  );
  await eventually(() => expect(phases.stdout).toContain("added loose Pending"));
  stopping.abort();
  await checking;
  expect(await w.events({ type: "Warning" })).toMatchObject([
    { reason: "PolicyViolation", involvedObject: { name: "loose" } },
  ]);
});
