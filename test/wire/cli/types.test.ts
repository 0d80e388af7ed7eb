import { join } from "node:path";
import { toCrd } from "keelson";
import { expect } from "vitest";
import { stringify } from "yaml";
import { z } from "zod";
import { root } from "../../support/processes.ts";
import { uniqueResource } from "../../support/widget.ts";
import { test } from "../../support/world.ts";
import { keelson, project } from "../../support/cli.ts";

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
    const fromFile = await keelson(w, ["types", "-", w.file("namespace.yaml", "kind: Namespace")], {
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

test.concurrent("types reads JSON objects in a row, as jq prints them", async ({ w }) => {
  const crds = ["First", "Second"].map((kind) => toCrd(uniqueResource(undefined, { kind })));
  const types = (input) => keelson(w, ["types", "-"], { input }).ended;
  const expected = await types(crds.map((crd) => stringify(crd)).join("---\n"));
  expect(expected.stdout).toMatch(/const First[^]*const Second/);
  const pretty = crds.map((crd) => `${JSON.stringify(crd, null, 2)}\n`).join("");
  for (const input of [
    pretty,
    crds.map((crd) => JSON.stringify(crd)).join(""),
    Buffer.from(`\ufeff${pretty.replaceAll("\n", "\r\n")}`, "utf16le"),
  ])
    expect(await types(input)).toMatchObject({ code: 0, stdout: expected.stdout });
  expect((await types(pretty.slice(0, -5))).stderr).toMatch(/not valid YAML or JSON/);
});
