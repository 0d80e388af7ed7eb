// `keelson check` on any command. Operators in Go and Python are in test/foreign.
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { keelson } from "../../support/cli.ts";
import { root } from "../../support/processes.ts";
import { eventually, test } from "../../support/world.ts";

const files = [
  "--crds",
  `${root}test/foreign/crds.yaml`,
  "--samples",
  `${root}test/foreign/samples.yaml`,
];
const check = (w, command) =>
  keelson(w, ["check", ...files, "--only", "restart", "--", ...command]).ended;

/** A program that lists its kind, and then does one thing more. */
function program(w, code) {
  const source = `import fs from "node:fs";
import { connect } from "${root}dist/index.js";
fs.writeFileSync("pid", String(process.pid));
const client = await connect({ kubeconfig: process.argv[2] });
await client.request({ method: "GET", path: "/apis/foreign.example.com/v1/sites" });
setInterval(() => {}, 1_000);
${code}`;
  return [process.execPath, w.file("program.mjs", source), "{kubeconfig}"];
}

test.concurrent(
  "a response that cannot be read ends the check, and the program's children too",
  async ({ w }) => {
    const command = program(
      w,
      `process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0";
const [, server, token] = /server: (\\S+)[^]*token: (?:>-\\s+)?(\\S+)/.exec(fs.readFileSync(process.env.HOME + "/.kube/config", "utf8"));
const headers = { accept: "application/yaml", "content-type": "application/json", authorization: "Bearer " + token };
const body = JSON.stringify({ metadata: { name: "a" } });
await fetch(server + "/api/v1/namespaces/default/configmaps", { method: "POST", headers, body }).catch(() => {});`,
    );
    const { code, stderr } = await check(w, ["sh", "-c", '"$@"; exit', "sh", ...command]);
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/create \S+configmaps is not a JSON object/),
    ]);
    const pid = readFileSync(`${w.folder}/pid`, "utf8");
    const stateOf = () => readFileSync(`/proc/${pid}/stat`, "utf8").split(" ")[2];
    await eventually(() => expect(["gone", "Z"]).toContain(tryOr(stateOf, "gone")));
  },
);

function tryOr(work, otherwise) {
  try {
    return work();
  } catch {
    return otherwise;
  }
}

test.concurrent(
  "a program that ends later is a finding, with the end of its output",
  async ({ w }) => {
    const { code, stdout } = await check(
      w,
      program(w, 'setTimeout(() => { throw new Error("a panic"); }, 500);'),
    );
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(/FAIL settles[^]*has ended[^]*a panic/),
    ]);
    expect(stdout).toMatch(
      /To replay: keelson check --crds \S+ --samples \S+ --only settles:samples@1 -- .* '{kubeconfig}'/,
    );
    expect(stdout).toMatch(/used these rights:[^]*kind: ClusterRole[^]*- sites\s+verbs:\s+- list/);
  },
);

test.concurrent("a command that cannot be started is an error", async ({ w }) => {
  const { code, stdout, stderr } = await check(w, ["./no-such-program"]);
  expect([code, stdout, stderr]).toEqual([
    1,
    "",
    expect.stringContaining("no-such-program ENOENT"),
  ]);
});

test.concurrent.for([
  [["--crds", files[1], "--", "x"], "name the samples with --samples"],
  [["--samples", files[3], "--", "go", "run"], "give its CRDs with --crds"],
  [["--crds", files[3], "--samples", files[3], "--", "x"], "has no CustomResourceDefinition"],
  [[...files, "--ignore", "histroy:status.a", "--", "x"], "histroy"],
])("check %j is refused before anything starts", async ([args, problem], { w }) => {
  const { stderr } = await keelson(w, ["check", args].flat()).ended;
  expect(stderr).toContain(problem);
  expect(stderr).not.toContain("Checking on");
});
