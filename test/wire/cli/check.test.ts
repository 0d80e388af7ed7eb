import { expect } from "vitest";
import { keelson, project } from "../../support/cli.ts";
import { test } from "../../support/world.ts";

test.concurrent(
  "check passes the template, and says that calls to other systems are real",
  async ({ w }) => {
    project(w);
    const { code, stdout, stderr } = await keelson(w, ["check", "operator.ts", "--json"], {
      env: { KUBECONFIG: "/nonexistent" },
    }).ended;
    expect([code, stdout], stderr).toEqual([0, '{"findings":[]}\n']);
    expect(stderr).toMatch(/other systems are real[^]*Case \d+ of \d+: crash/);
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
