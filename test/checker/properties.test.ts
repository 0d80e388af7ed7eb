import { createOperator, TerminalError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { checkOperator } from "keelson/testing";
import { expect, vi } from "vitest";
import { testOnFreePlane } from "../support/free-plane.ts";
import { planted } from "../support/corpus/planted.ts";

vi.setConfig({ maxConcurrency: 3 });
const test = testOnFreePlane();

const bugs = Object.entries(planted).flatMap(([property, list]) =>
  list.map(([what, options, text]) => ({ property, what, options, text })),
);

test.concurrent.for(bugs)(
  "$property finds $what",
  async ({ property, options, text }, { plane }) => {
    const { findings } = await checkOperator({ plane, ...options, only: property });
    expect(findings).toContainEqual({
      property,
      message: expect.stringContaining(text),
      replay: expect.any(String),
    });
    expect(await plane.client.list(ConfigMap, { namespace: "default" })).toEqual([]);
  },
);

test.concurrent(
  "a finding names the write, hides a Secret's data, and its replay gives just that one",
  async ({ plane }) => {
    const [, options] = planted.crash[0];
    const [finding] = (await checkOperator({ plane, ...options, only: "crash", seed: 7 })).findings;
    expect(finding).toMatchObject({
      replay: "crash:1@7",
      message: expect.stringMatching(
        /after write 1, which created ConfigMap default\/first:\n.*\nEach run must/,
      ),
    });
    expect((await checkOperator({ plane, ...options, only: finding.replay })).findings).toEqual([
      finding,
    ]);
    const { findings } = await checkOperator({
      plane,
      ...planted["stale-read"][1][1],
      only: "stale-read:late:configmaps",
    });
    expect(findings[0].message).toContain("data.mode: expected a value (hidden)");
  },
);

test.concurrent("ignore leaves a field out", async ({ plane }) => {
  expect(
    await checkOperator({
      plane,
      ...planted.restart[0][1],
      only: "restart",
      ignore: ["data.password"],
    }),
  ).toMatchObject({ findings: [] });
  expect(
    await checkOperator({
      plane,
      ...planted.history[1][1],
      only: "history",
      ignore: ["status.extra"],
    }),
  ).toMatchObject({ findings: [] });
});

/** An operator whose records outlast a case, as those of a real system do. */
function withRecords(cleanUp) {
  const records = new Set();
  const [, ordinary] = planted.crash[0];
  const { samples } = ordinary;
  const [App] = ordinary.operator().requirements({ namespace: "default" }).resources;
  const operator = () => {
    const made = createOperator({ name: "records" });
    made.controller(App, {
      finalizer: {
        name: "example.com/record",
        cleanUp: ({ metadata }) => cleanUp(records, metadata.uid),
      },
      reconcile: ({ metadata }) => void records.add(metadata.uid),
    });
    return made;
  };
  return { records, samples, operator };
}

test.concurrent("each case ends with the operator's own clean-up", async ({ plane }) => {
  const { records, ...options } = withRecords((made, uid) => void made.delete(uid));
  expect([await checkOperator({ plane, ...options }), records]).toMatchObject([
    { findings: [] },
    new Set(),
  ]);
});

test.concurrent("what could not be cleaned up is listed", async ({ plane }) => {
  let calls = 0;
  const { records, ...options } = withRecords((made, uid) => {
    // The two reference runs succeed.
    if (++calls > 2) throw new TerminalError("The other system refuses");
    made.delete(uid);
  });
  const { findings } = await checkOperator({ plane, ...options, only: "restart" });
  expect([records.size, findings]).toMatchObject([
    1,
    [
      {
        property: "clean-up",
        message: expect.stringContaining("App default/a: example.com/record, after one case"),
      },
    ],
  ]);
});
