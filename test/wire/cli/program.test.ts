import { expect } from "vitest";
import { test } from "../../support/world.ts";
import { keelson } from "../../support/cli.ts";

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
