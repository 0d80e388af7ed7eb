import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { expect } from "vitest";
import { findBinaries } from "../../../src/testing/servers/binaries.ts";
import { listening } from "../../support/tunnels.ts";
import { test } from "../../support/world.ts";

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
    const progress = [];
    const cache = join(w.folder, "keelson");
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

    // conda has no build for this platform, and the only way out is a proxy.
    mkdirSync(join(w.folder, "conda-only"));
    w.file("conda-only/micromamba", "#!/bin/sh\nexit 1\n", 0o755);
    const proxy = await listening(
      w,
      createServer().on("connect", (_request, socket) => {
        socket.write("HTTP/1.1 200 OK\r\n\r\n");
        socket
          .pipe(connect(port, "127.0.0.1"))
          .on("error", () => {})
          .pipe(socket);
      }),
    );
    const fallback = await find({
      PATH: join(w.folder, "conda-only"),
      XDG_CACHE_HOME: join(w.folder, "other"),
      HTTP_PROXY: `http://127.0.0.1:${proxy.port}`,
    });
    expect(fallback.etcd).toBe(join(w.folder, "other/keelson/bundle-1.34/etcd"));
    expect(proxy.connections).toBeGreaterThan(0);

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
