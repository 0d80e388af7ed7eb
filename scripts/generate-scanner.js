// Assembles src/client/container-scan.wat into a TypeScript module, which any bundler can carry.
// With --check it writes nothing, and fails if that module is out of date.
import { readFileSync, writeFileSync } from "node:fs";
import loadWabt from "wabt";

const [source, target] = ["wat", "generated.ts"].map(
  (ending) => new URL(`../src/client/container-scan.${ending}`, import.meta.url),
);
const assembly = (await loadWabt()).parseWat("container-scan.wat", readFileSync(source, "utf8"));
assembly.validate();
const base64 = Buffer.from(assembly.toBinary({}).buffer).toString("base64");
const text = `// Generated from container-scan.wat by \`npm run generate:scanner\`.
export const binary: string = \`
${base64.match(/.{1,96}/g).join("\n")}
\`;
`;

if (!process.argv.includes("--check")) writeFileSync(target, text);
else if (readFileSync(target, "utf8").replaceAll("\r", "") !== text) {
  console.error("container-scan.generated.ts is out of date. Run: npm run generate:scanner");
  process.exitCode = 1;
}
