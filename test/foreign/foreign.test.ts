import { execFile, execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { cli } from "../support/processes.ts";

const here = import.meta.dirname;
const folder = mkdtempSync(join(tmpdir(), "foreign-"));
const go = [join(folder, "manager"), "-kubeconfig", "{kubeconfig}"];
const python = ["/usr/bin/python3", "python/sites.py"];

beforeAll(() => void execFileSync("go", ["build", "-o", go[0], "."], { cwd: join(here, "go") }));
afterAll(() => rmSync(folder, { recursive: true }));

function check(command, flags = []) {
  const [program, ...args] = [
    ...cli,
    "check",
    "--crds",
    "crds.yaml",
    "--samples",
    "samples.yaml",
    "--json",
    ...flags,
    "--",
    ...command,
  ];
  return new Promise((resolve, reject) => {
    execFile(program, args, { cwd: here }, (error, stdout) =>
      stdout ? resolve(JSON.parse(stdout)) : reject(error),
    );
  });
}

const rightsOf = ({ role }) =>
  Object.fromEntries(role.rules.map(({ resources, verbs }) => [resources[0], verbs.join(" ")]));

test.concurrent(
  "an operator in Go that speaks protobuf passes, and its rights are listed",
  async () => {
    const report = await check(go);
    expect(report.findings).toEqual([]);
    expect(rightsOf(report)).toMatchObject({
      configmaps: "create list update watch",
      secrets: "create list watch",
      leases: expect.stringContaining("create get"),
      sites: "get list watch",
      "sites/status": "update",
    });
  },
);

test.concurrent("a bug in Go that only a crash shows is found", async () => {
  const { findings } = await check([...go, "-bug"], ["--only", "crash:1"]);
  expect(findings).toMatchObject([
    {
      property: "crash",
      message: expect.stringMatching(
        /created ConfigMap default\/a:\n.*Secret default\/a: is missing/,
      ),
    },
  ]);
});

test.concurrent("an operator in Python passes, and its rights are listed", async () => {
  const report = await check(python);
  expect(report.findings).toEqual([]);
  expect(rightsOf(report)).toEqual({ configmaps: "create delete list watch", sites: "list watch" });
});

test.concurrent(
  "a bug in Python that only an edit shows is found, with advice that fits",
  async () => {
    const { findings } = await check([...python, "--bug"], ["--only", "history/spec.colour:blue"]);
    expect(findings).toMatchObject([
      {
        property: "history",
        message: expect.stringContaining("ConfigMap default/a-red: is left over"),
      },
    ]);
    expect(findings[0].message).toMatch(/--ignore "history:ConfigMap"/);
    expect(findings[0].message).not.toMatch(/ctx\./);
  },
);
