import { expect, test } from "vitest";
import { tuneV8 } from "../../../src/cli/tune-v8.ts";

/** The command that the process becomes, or `undefined` if it stays as it is. */
function restartOf(changes = {}) {
  let command;
  tuneV8({
    argv: ["/bin/node", "/app/main.js", "--shard"],
    env: {},
    execArgv: [],
    execPath: "/bin/node",
    platform: "linux",
    versions: { node: "24.16.0" },
    constrainedMemory: () => 512 * 2 ** 20,
    execve: (_file, args) => (command = args),
    ...changes,
  });
  return command;
}

const heapSizes = (changes) => restartOf(changes).filter((flag) => flag.startsWith("--max"));

test("the process restarts once, with its own flags and arguments", () => {
  const command = restartOf({ execArgv: ["--enable-source-maps"] });
  expect(command.slice(-3)).toEqual(["--enable-source-maps", "/app/main.js", "--shard"]);
  expect(restartOf({ execArgv: command.slice(1, -2) })).toBeUndefined();
});

test.for([
  [512 * 2 ** 20, ["--max-old-space-size=384"]],
  [8 * 2 ** 30, ["--max-old-space-size=6144"]],
  [0, []],
  [2 ** 64, []],
])("the heap's limit follows a container's of %d bytes", ([bytes, expected]) => {
  expect(heapSizes({ constrainedMemory: () => bytes }).slice(1)).toEqual(expected);
});

test.for([
  ["--max-old-space-size=100", ["--max-semi-space-size=4"]],
  ['"--max_old_space_size=100"', ["--max-semi-space-size=4"]],
  ["--max-old-space-size-percentage=50", ["--max-semi-space-size=4"]],
  ["--no-warnings  --max-semi-space-size=64", ["--max-old-space-size=384"]],
  ["--max-heap-size=300", []],
])("NODE_OPTIONS of %s are not overruled", ([NODE_OPTIONS, expected]) => {
  expect(heapSizes({ env: { NODE_OPTIONS } })).toEqual(expected);
});

test("a flag is not overruled by its negation", () => {
  expect(restartOf({ execArgv: ["--allocation-site-pretenuring"] })).not.toContain(
    "--no-allocation-site-pretenuring",
  );
});

test.for([
  { env: { KEELSON_TUNE_V8: "false" } },
  { execArgv: ["--inspect-brk=9229"] },
  { env: { NODE_OPTIONS: "--permission" } },
  { connected: true },
  { versions: { node: "26.0.0" } },
  { platform: "win32" },
])("the process stays as it is with %j", (changes) => {
  expect(restartOf(changes)).toBeUndefined();
});
