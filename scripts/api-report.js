// Fails if the built package's public API differs from the reports in api/, or from docs/api.md. `--update` accepts it.
import { hash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import * as kinds from "keelson/kinds";
import { apiReference } from "./api-reference.js";

function extract(entry) {
  const folder = mkdtempSync(join(tmpdir(), "keelson-api-"));
  const silent = { default: { logLevel: "none" } };
  const compilerOptions = {
    module: "nodenext",
    target: "es2023",
    skipLibCheck: true,
    types: ["node"],
  };
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: resolve("package.json"),
    configObject: {
      projectFolder: resolve("."),
      mainEntryPointFilePath: resolve(entry),
      newlineKind: "lf",
      compiler: { overrideTsconfig: { compilerOptions, files: [entry] } },
      // So that a type which an export names, and which cannot be imported, is found below.
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: "report",
        reportFolder: folder,
        reportTempFolder: join(folder, "temp"),
      },
      docModel: {
        enabled: true,
        includeForgottenExports: true,
        apiJsonFilePath: join(folder, "model.api.json"),
      },
      messages: { extractorMessageReporting: silent, tsdocMessageReporting: silent },
    },
  });
  Extractor.invoke(config, {
    localBuild: true,
    messageCallback: (message) => (message.handled = true),
  });
  const report = readFileSync(join(folder, "report.api.md"), "utf8");
  const [{ members }] = JSON.parse(readFileSync(join(folder, "model.api.json"), "utf8")).members;
  rmSync(folder, { recursive: true });
  const text = /```ts\n(.*)```/s
    .exec(report)[1]
    .replace(/^ *\/\/ (@public|\(undoc|\(No @pack).*\n/gm, "")
    .trim();
  // Kubernetes documents its own types. A name that clashes has got a number.
  const items = members
    .filter(
      ({ fileUrlPath = "", kind }) =>
        kind !== "Namespace" && !fileUrlPath.includes("kinds/generated"),
    )
    .map((item) => ({ ...item, name: item.name.replace(/_2$/, "") }));
  return { text, items, names: new Set(text.match(/(?<=^export (\w+|\{ \w+ as) )\w+/gm)) };
}

const [main, testing] = ["dist/index.d.ts", "dist/testing.d.ts"].map(extract);

const exported = new Set([...main.names, ...testing.names]);
const hidden = [...main.items, ...testing.items].filter(({ name }) => !exported.has(name));
if (hidden.length > 0) {
  const names = [...new Set(hidden.map(({ name }) => name))].join(", ");
  throw new Error(`A public signature names these types, so export them: ${names}`);
}

const reports = {
  "keelson.txt": main.text,
  "testing.txt": testing.text,
  "../docs/api.md": apiReference([
    { title: "keelson", ...main },
    { title: "keelson/testing", ...testing },
  ]),
  "kinds.txt": Object.entries(kinds)
    .map(([name, { apiVersion, plural }]) => `${name}: ${apiVersion} ${plural}`)
    .join("\n"),
  "zod.txt": Object.keys(await import("keelson/zod")).join("\n"),
  // Their fields are reviewed in src/kinds/generated. This makes sure that somebody does.
  "kinds.sha256": hash(
    "sha256",
    readdirSync("src/kinds/generated")
      .toSorted()
      .map((name) => readFileSync(`src/kinds/generated/${name}`, "utf8"))
      .join(""),
  ),
};
mkdirSync("api", { recursive: true });
for (const [name, report] of Object.entries(reports)) {
  const path = join("api", name);
  if (process.argv.includes("--update")) writeFileSync(path, `${report}\n`);
  else if (!existsSync(path) || readFileSync(path, "utf8") !== `${report}\n`) {
    console.error(
      `${path} is out of date. Run \`npm run api -- --update\`, and review the difference`,
    );
    process.exitCode = 1;
  }
}
