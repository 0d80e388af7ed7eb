import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { Namespace } from "keelson/kinds";
import { startControlPlane } from "keelson/testing";
import { expect } from "vitest";
import { findBinaries } from "../../src/testing/binaries.ts";
import { script } from "../support/processes.ts";
import { listening } from "../support/tunnels.ts";
import { eventually, test } from "../support/world.ts";

const tour = [process.execPath, "--import", "tsx", "examples/tenant/tour.ts"];
const processesUsing = (folder) =>
  execFileSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(folder));

function scratch(w) {
  const folder = join(w.folder, "scratch");
  mkdirSync(folder);
  const expectNothingLeft = () =>
    eventually(() =>
      expect([
        readdirSync(folder).filter((name) => name.startsWith("keelson")),
        processesUsing(folder),
      ]).toEqual([[], []]),
    );
  return { env: { TMPDIR: folder, KUBECONFIG: "/nonexistent" }, folder, expectNothingLeft };
}

test("two start at once, are separate, and leave no folder", async () => {
  const planes = await Promise.all([startControlPlane(), startControlPlane()]);
  try {
    for (const { client } of planes) await client.create(Namespace, { metadata: { name: "same" } });
    const proxy = await planes[0].startFaultProxy();
    expect(existsSync(proxy.kubeconfigPath)).toBe(true);
  } finally {
    await Promise.all(planes.flatMap((plane) => [plane.stop(), plane.stop()]));
  }
  expect(planes.map(({ kubeconfigPath }) => existsSync(dirname(kubeconfigPath)))).toEqual([
    false,
    false,
  ]);
});

test.concurrent("no process or folder outlives an owner that is killed", async ({ w }) => {
  const { env, folder, expectNothingLeft } = scratch(w);
  const owner = w.launch(script('await (await import("keelson/testing")).startControlPlane()'), {
    env,
  });
  await eventually(() => expect(processesUsing(folder)).toHaveLength(3));
  owner.child.kill("SIGKILL");
  await expectNothingLeft();
});

test.concurrent("a failed start shows the end of the server's log", async () => {
  await expect(startControlPlane({ apiServerFlags: ["--no-such-flag"] })).rejects.toThrow(
    /kube-apiserver exited[^]*unknown flag: --no-such-flag/,
  );
});

test.concurrent("the tour ends by itself with --once", async ({ w }) => {
  const { env, expectNothingLeft } = scratch(w);
  expect(await w.launch([...tour, "--once"], { env }).ended).toMatchObject({
    code: 0,
    stderr: "",
    stdout: expect.stringMatching(
      /Ready=False[^]*Warning PlanMissing[^]*Ready=True[^]*It comes back.\n.*100 Pods/,
    ),
  });
  await expectNothingLeft();
});

test.concurrent(
  "the tour prints a kubectl line that works, and Ctrl-C stops everything",
  async ({ w }) => {
    const { env, expectNothingLeft } = scratch(w);
    const run = w.launch(tour, { env });
    const line = await eventually(() => /^ +(.* get tenants)$/m.exec(run.stdout)[1], 120_000);
    expect((await w.launch([...line.split(" "), "--cache-dir", w.folder]).ended).stdout).toMatch(
      /READY[^]*globex +True/,
    );
    run.child.kill("SIGINT");
    expect((await run.ended).code).toBe(0);
    await expectNothingLeft();
  },
);

test.concurrent(
  "without conda, the newest bundle is fetched once and checked; named folders come first",
  async ({ w }) => {
    const programs = join(w.folder, "controller-tools/envtest");
    mkdirSync(programs, { recursive: true });
    for (const name of ["etcd", "kube-apiserver", "kubectl"])
      w.file(`controller-tools/envtest/${name}`, name, 0o755);
    const archive = execFileSync("tar", ["-cz", "-C", w.folder, "controller-tools"]);
    let hash = "0";
    const asked = [];
    const { port } = await listening(
      w,
      createServer(({ url }, response) => {
        asked.push(url);
        const release = (version) => [
          version,
          {
            [`envtest-${version}-${process.platform}-${process.arch.replace("x64", "amd64")}.tar.gz`]:
              { hash, selfLink: `http://127.0.0.1:${port}/${version}` },
          },
        ];
        response.end(
          url === "/index"
            ? JSON.stringify({
                releases: Object.fromEntries(
                  ["v1.34.9", "v1.35.0", "v1.34.10", "v1.34.0-alpha.1"].map(release),
                ),
              })
            : archive,
        );
      }),
    );
    const [progress, cache] = [[], join(w.folder, "keelson")];
    const find = (env = {}, needsControllerManager = false) =>
      findBinaries({
        env: {
          PATH: "",
          XDG_CACHE_HOME: w.folder,
          KEELSON_BUNDLE_INDEX: `http://127.0.0.1:${port}/index`,
          ...env,
        },
        needsControllerManager,
        report: (line) => progress.push(line),
      });

    await expect(find()).rejects.toThrow(/does not have the SHA-512/);
    expect(readdirSync(cache)).toEqual([]);
    hash = createHash("sha512").update(archive).digest("hex");
    const [{ etcd }] = await Promise.all([find(), find()]);
    await find();
    expect([
      readFileSync(etcd, "utf8"),
      readdirSync(cache),
      asked.filter((url) => url !== "/index"),
      progress[0],
    ]).toEqual([
      "etcd",
      ["bundle-1.34"],
      ["/v1.34.10", "/v1.34.10", "/v1.34.10"],
      expect.stringMatching(/^Downloading/),
    ]);

    symlinkSync(programs, join(w.folder, "assets"));
    expect((await find({ PATH: programs })).etcd).toBe(join(programs, "etcd"));
    expect(
      (await find({ PATH: programs, KUBEBUILDER_ASSETS: join(w.folder, "assets") })).etcd,
    ).toBe(join(w.folder, "assets/etcd"));
    await expect(find({ KUBEBUILDER_ASSETS: cache })).rejects.toThrow(
      /KUBEBUILDER_ASSETS .* lacks etcd/,
    );
    await expect(find({}, true)).rejects.toThrow(/kube-controller-manager is not installed/);
  },
);
