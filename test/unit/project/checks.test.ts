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
