import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { launch, root } from "../../support/processes.ts";

const pages = [
  "README.md",
  "DEVELOPERS.md",
  ...readdirSync(`${root}docs`)
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (page) => readFileSync(join(root, page), "utf8");

/** What the manual's index says that samples take as given. */
const given = `declare const operator: import("keelson").Operator;
declare const client: import("keelson").Client;
declare const signal: AbortSignal;
declare const Shop: typeof import("./docs-resources.md-0.ts").Shop;`;
const tutorialImports =
  'import { ConfigMap } from "keelson/kinds";\nimport { Greeting } from "../template/operator.ts";\nexport { ConfigMap };\n';

test("every sample in the manual compiles", async () => {
  // Inside the package, so that "keelson" resolves to it.
  const folder = `${root}doc-samples.tmp`;
  mkdirSync(folder, { recursive: true });
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(`${folder}/given.d.ts`, given);
  writeFileSync(
    `${folder}/tsconfig.json`,
    JSON.stringify({ extends: "../tsconfig.json", include: ["*.ts"] }),
  );
  for (const page of pages) {
    for (const [index, [, code]] of [...read(page).matchAll(/^```ts\n(.*?)^```/gms)].entries()) {
      writeFileSync(
        `${folder}/${page.replace("/", "-")}-${index}.ts`,
        `${page.includes("tutorial") ? tutorialImports : ""}${code}export {};`,
      );
    }
  }
  expect(readdirSync(folder).length).toBeGreaterThan(15);
  expect(await launch([`${root}node_modules/.bin/tsc`, "-p", folder]).ended).toMatchObject({
    code: 0,
    stdout: "",
  });
});

test.each(pages)("the links of %s lead somewhere", (page) => {
  const broken = [...read(page).matchAll(/\]\(([^)#]*)(?:#([^)]+))?\)/g)].filter(
    ([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      if (!existsSync(join(root, target))) return true;
      return (
        anchor &&
        !read(target)
          .match(/(?<=^#+ ).*/gm)
          .some((title) => title.toLowerCase().replaceAll(" ", "-") === anchor)
      );
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});
