import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { toCrd } from "keelson";
import { CustomResourceDefinition } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { root, script } from "../../support/processes.ts";
import { builtRelease } from "../../support/release.ts";
import { serviceTo, shops, shopsOf } from "../../support/webhooks.ts";
import { eventually, test, times } from "../../support/world.ts";

/** Installs what a release needs, as its manifests would, and runs it under its own rights behind a Service. */
async function installer(w) {
  let operator;
  const { webhooks } = await serviceTo(w, () => [operator]);
  const kubeconfig = w.kubeconfig({
    user: { token: await w.token(w.ns) },
    cluster: { server: w.proxy.url },
  });
  return async (kind, { crds } = {}) => {
    operator = w.operator({ name: w.ns, namespaces: undefined, webhooks });
    operator.controller(kind, {
      reconcile: ({ spec }, ctx) => ctx.setStatus({ url: spec.domains[0] }),
    });
    const needs = operator.requirements({ namespace: w.ns });
    await w.kubectl(["apply", "-f", "-"], {
      input: JSON.stringify({
        apiVersion: "v1",
        kind: "List",
        items: [...(crds ?? needs.crds), ...needs.rbac],
      }),
    });
    const running = w.run(operator, { client: await w.open({ kubeconfig }) });
    await eventually(() => expect(operator.inspect().controllers[0]?.state).toBe("running"));
    return running;
  };
}

test.concurrent(
  "every object stays whole through the life of an API, a rollback included",
  async ({ w }) => {
    const { V1, V2, group, crd } = shopsOf(w);
    const deploy = await installer(w);
    const cwd = await builtRelease("4f1df93");
    let round = 0;
    const expectWhole = async (kind) => {
      const host = `h${++round}`;
      const spec = kind === V1 ? { host } : { domains: [host] };
      await eventually(() =>
        w.admin.apply(
          kind,
          { metadata: w.key("edited"), spec },
          { fieldManager: "user", force: true },
        ),
      );
      await w.admin.apply(
        kind,
        { metadata: { ...w.key("kept"), labels: { round: host } } },
        { fieldManager: "labeller" },
      );
      await eventually(async () =>
        expect(await w.admin.list(kind, { namespace: w.ns })).toMatchObject([
          { spec, status: { url: host } },
          { spec: { ports: [{ name: "a", port: 1 }] } },
          { status: { url: "untouched" } },
        ]),
      );
    };
    const runOldRelease = async () => {
      const old = w.launch(
        script(`
      import { createOperator, defineKind, shutdownSignal } from "keelson";
      const operator = createOperator({ name: "${w.ns}" });
      operator.controller(defineKind(${JSON.stringify({ ...V1, definition: undefined })}), { reconcile: ({ spec }, ctx) => ctx.setStatus({ url: spec.host }) });
      await operator.run({ signal: shutdownSignal() });`),
        { cwd },
      );
      await expectWhole(V1);
      await eventually(() => expect(old.stderr).toContain("has started"));
      old.child.kill("SIGTERM");
      await old.ended;
    };
    const storedVersions = async () =>
      (await w.admin.get(CustomResourceDefinition, crd)).status.storedVersions;

    await w.kubectl(["apply", "-f", "-"], { input: JSON.stringify(toCrd(V1)) });
    await eventually(() =>
      w.admin.apply(
        V1,
        {
          metadata: w.key("kept"),
          spec: { host: "a", legacy: "old", ports: [{ name: "a", port: 1 }] },
        },
        { fieldManager: "user" },
      ),
    );
    await w.admin.create(V1, { metadata: w.key("untouched"), spec: { host: "untouched" } });
    await runOldRelease();

    let release = await deploy(shops({ group, storage: true }).Shop);
    for (const kind of [V1, V2]) await expectWhole(kind);
    await w.edit(V2, "kept", { spec: { plan: "gold" } });
    expect(await storedVersions()).toEqual(["v1"]);
    await release.stop();

    // The rollback's commands, as the manual gives them.
    const [, commands] = /## Roll back[^]*?```sh\n([^]*?)```/.exec(
      readFileSync(`${root}docs/versions.md`, "utf8"),
    );
    w.file("previous-manifests.yaml", JSON.stringify(toCrd(V1)));
    const env = { PATH: `${dirname(w.plane.kubectl)}:${process.env.PATH}`, HOME: w.folder };
    expect(
      await w.launch(
        ["bash", "-euo", "pipefail", "-c", commands.replaceAll("example.com", group)],
        { cwd: w.folder, env },
      ).ended,
    ).toMatchObject({ code: 0 });
    await runOldRelease();

    release = await deploy(shops({ group }).Shop);
    await eventually(async () => expect(await storedVersions()).toEqual(["v2"]));
    for (const kind of [V2, V1]) await expectWhole(kind);
    expect((await w.admin.get(V1, w.key("kept"))).spec.legacy).toBe("old");
    await release.stop();

    release = await deploy(shops({ group, served: false }).Shop);
    await eventually(() => expect(w.logs.matching(/which can now be removed/)).toHaveLength(1));
    await expectWhole(V2);
    await release.stop();

    await deploy(V2);
    await expectWhole(V2);
    await w.admin.apply(V2, { metadata: { ...w.key("untouched"), labels: { a: "1" } } });
    expect((await w.admin.get(V2, w.key("kept"))).spec.plan).toBe("gold");
  },
);

test.concurrent(
  "a migration waits while the CRD has an unknown version, and resumes where it was",
  async ({ w }) => {
    const { V1, Shop, crd } = shopsOf(w);
    await w.kubectl(["apply", "-f", "-"], { input: JSON.stringify(toCrd(V1)) });
    await installCrds(w.admin, [V1]);
    await times(130, (index) =>
      w.admin.create(V1, { metadata: w.key(`s${1000 + index}`), spec: { host: "a" } }),
    );
    const deploy = await installer(w);
    const isRewrite = ({ resource, url }) =>
      resource === "shops/status" && url.searchParams.get("fieldManager") === w.ns;
    const newer = toCrd(Shop);
    newer.spec.versions.push({
      ...newer.spec.versions[0],
      name: "v3",
      served: false,
      storage: false,
    });

    let release = await deploy(Shop, { crds: [newer] });
    await eventually(() =>
      expect(w.logs.matching(/has the version v3, which this release does not know/)).toHaveLength(
        1,
      ),
    );
    await release.stop();
    expect(w.proxy.requests(isRewrite)).toEqual([]);

    const lift = w.proxy.inject((request) => isRewrite(request) && request.name === "s1110", {
      type: "hold",
    });
    release = await deploy(Shop);
    await eventually(() => expect(w.proxy.requests(isRewrite)).toHaveLength(111));
    await release.stop();
    lift();
    expect((await w.admin.get(CustomResourceDefinition, crd)).status.storedVersions).toEqual([
      "v1",
      "v2",
    ]);

    await deploy(Shop);
    await eventually(async () =>
      expect((await w.admin.get(CustomResourceDefinition, crd)).status.storedVersions).toEqual([
        "v2",
      ]),
    );
    expect(w.proxy.requests(isRewrite)).toHaveLength(111 + 30);
  },
);
