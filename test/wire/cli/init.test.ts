import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { keelson } from "../../support/cli.ts";
import { test } from "../../support/world.ts";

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
