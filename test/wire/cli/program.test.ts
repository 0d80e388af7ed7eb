import { expect } from "vitest";
import { eventually, test } from "../../support/world.ts";
import { keelson, project } from "../../support/cli.ts";

test.concurrent(
  "help has examples, and errors have conventional codes and no stack unless asked",
  async ({ w }) => {
    const ended = (...args) => keelson(w, args).ended;
    expect(await ended("--version")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/),
    });
    expect(await ended("run", "--help")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Examples:"),
    });
    expect((await ended("nonesuch")).code).toBe(2);
    expect(await ended("run", "none.ts")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^keelson: There is no file none.ts[^\n]*\n$/),
    });
    expect((await ended("run", w.file("empty.js", ""), "--debug")).stderr).toMatch(
      /export default operator[^]*\n +at /,
    );
  },
);

test.concurrent.for([
  [[], true],
  [["--debug-port", "off"], false],
])("run with %j, of an operator that declares the page", async ([flags, isOn], { w }) => {
  project(w);
  const file = w.file(
    "operator.js",
    `import { createOperator } from "keelson";
    const operator = createOperator({ name: "a", debug: { port: 0 } });
    operator.task({ name: "tell", run: () => console.log("ports", JSON.stringify(operator.inspect().ports)) });
    export default operator;`,
  );
  const run = keelson(w, ["run", file, "--health-port", "off", "--metrics-port", "off", ...flags]);
  await eventually(() => expect(run.stdout, run.stderr).toMatch(/^ports .*\n/m));
  expect(/^ports .*"debug":\d/m.test(run.stdout)).toBe(isOn);
});
