import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { launch, root } from "../../support/processes.ts";

test("the type tests and the examples compile", async () => {
  expect(await launch([`${root}node_modules/.bin/tsc`, "-p", "."]).ended).toMatchObject({
    code: 0,
    stdout: "",
  });
});

test("an undeclared kind gives a short type error that names owns and reads", async () => {
  const file = `${root}test/types/undeclared.tmp.mts`;
  onTestFinished(() => rmSync(file));
  writeFileSync(
    file,
    `import { createOperator } from "keelson";
    import { ConfigMap, Deployment, Pod, Secret, Service } from "keelson/kinds";
    createOperator({ name: "a" }).controller(Pod, {
      owns: [Deployment, Service], reads: [ConfigMap],
      async reconcile(_pod, ctx) { await ctx.get(Secret, { name: "a" }); },
    });`,
  );
  const flags =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node".split(" ");
  const { stdout } = await launch([`${root}node_modules/.bin/tsc`, ...flags, file]).ended;
  expect(stdout.split("\n")[0]).toContain('"add the kind to owns or reads"');
  expect(stdout.length, stdout).toBeLessThan(600);
});

test("the import check catches each kind of breach", async () => {
  const folder = mkdtempSync(join(tmpdir(), "keelson-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "cache"));
  const specifiers = [
    "../client/index.ts",
    "./own.ts",
    "../monitor/index.ts",
    "../events/index.ts",
    "../client/request.ts",
    "node:https",
  ];
  writeFileSync(
    join(folder, "cache/a.ts"),
    specifiers.map((each) => `import { a } from "${each}";`).join("\n"),
  );
  const { code, stderr } = await launch([process.execPath, "scripts/check-imports.js", folder])
    .ended;
  expect([code, stderr.match(/(?<=may not import )\S+(?=: )/g)]).toEqual([1, specifiers.slice(2)]);
});

test("the import check finds a circle, also of types alone", async () => {
  const folder = mkdtempSync(join(tmpdir(), "keelson-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "cache"));
  const imports = { a: "b", b: "c", c: "a", outside: "a" };
  for (const [file, next] of Object.entries(imports))
    writeFileSync(join(folder, `cache/${file}.ts`), `import type { T } from "./${next}.ts";`);
  const { code, stderr } = await launch([process.execPath, "scripts/check-imports.js", folder])
    .ended;
  expect([code, stderr]).toEqual([
    1,
    "These files import each other in a circle: cache/a.ts -> cache/b.ts -> cache/c.ts -> cache/a.ts\n",
  ]);
});
