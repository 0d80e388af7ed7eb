import { expect } from "vitest";
import { keelson, project } from "../support/cli.ts";
import { test } from "../support/world.ts";

test.concurrent(
  "check passes the template, and says that calls to other systems are real",
  async ({ w }) => {
    project(w);
    const { code, stdout, stderr } = await keelson(w, ["check", "operator.ts", "--json"], {
      env: { KUBECONFIG: "/nonexistent" },
    }).ended;
    expect([code, JSON.parse(stdout).findings], stderr).toEqual([0, []]);
    expect(stderr).toMatch(/other systems are real[^]*Case \d+ \(\d+%\): /);
  },
);

test.concurrent(
  "check finds state that a module keeps, and prints the command that replays it",
  async ({ w }) => {
    w.file(
      "operator.ts",
      project(w)
        .replace("const operator", "const id = crypto.randomUUID();\nconst operator")
        .replace("data: { text }", "data: { text, id }"),
    );
    const { code, stdout } = await keelson(w, ["check", "operator.ts", "--only", "restart"]).ended;
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(
        /FAIL restart[^]*changed data\.id of ConfigMap[^]*To replay: keelson check operator.ts --only restart@1/,
      ),
    ]);
  },
);

// Code that asks where it lies is not bundled.
test.concurrent.for(["", "void import.meta.url;"])(
  "check names the line that has thrown, in a file that ends with %j",
  async (ending, { w }) => {
    const source = project(w).replace("${spec.who}", "${spec.who.match(/^world$/i)![0]}");
    w.file("operator.ts", source + ending);
    const line = source.split("\n").findIndex((each) => each.includes("match(")) + 1;
    const args = ["check", "operator.ts", "--only", "history/spec.who:change"];
    const { code, stdout } = await keelson(w, args).ended;
    expect([code, stdout]).toEqual([1, expect.stringContaining(`at operator.ts:${line}\n`)]);
  },
);

test.concurrent("check takes external and ignore from the operator's file", async ({ w }) => {
  const settings = `
const records = ${JSON.stringify(w.file("records", ""))};
export const check = {
  external: {
    observe: () => ({ id: fs.readFileSync(records, "utf8") }),
    reset: () => fs.writeFileSync(records, ""),
  },
  ignore: { restart: ["data.id"] },
};`;
  const source = project(w)
    .replace("const operator", "const id = crypto.randomUUID();\nconst operator")
    .replace("data: { text }", "data: { text, id }")
    .replace("    ctx.setStatus", "    fs.writeFileSync(records, id);\n    ctx.setStatus");
  w.file("operator.ts", `import fs from "node:fs";\n${source}${settings}`);
  const { stdout } = await keelson(w, ["check", "operator.ts", "--only", "restart"]).ended;
  expect(stdout).toContain("The external state id: expected");
  expect(stdout).not.toContain("data.id");
});

test.concurrent("check takes invariants from the operator's file", async ({ w }) => {
  const always = '{ "no status": (objects) => objects.every(({ status }) => !status?.text) }';
  w.file("operator.ts", `${project(w)}export const check = { always: ${always} };`);
  const { stdout } = await keelson(w, ["check", "operator.ts"]).ended;
  expect(stdout).toMatch(/FAIL always\n.*"no status" did not hold after it had changed status/);
});
