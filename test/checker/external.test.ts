import { createOperator, RetryableError } from "keelson";
import { Secret } from "keelson/kinds";
import { checkOperator } from "keelson/testing";
import { expect } from "vitest";
import { testOnFreePlane } from "../support/free-plane.ts";
import { recordSystem, withRecords } from "../support/records.ts";
import { Widget } from "../support/widget.ts";

const test = testOnFreePlane();

async function checked(plane, { system = recordSystem(), handlers, managing, only }) {
  const operator = () => {
    const made = createOperator({ name: "records" });
    made.controller(Widget, withRecords(system.type(handlers), managing));
    return made;
  };
  const samples = [
    { apiVersion: Widget.apiVersion, kind: "Widget", metadata: { name: "a" }, spec: { size: 2 } },
  ];
  return checkOperator({ plane, operator, samples, only });
}

test("a right type on a system that lags has no finding, and nothing of it is left", async ({
  plane,
}) => {
  const system = recordSystem({ lagMs: 60 });
  expect((await checked(plane, { system })).findings).toEqual([]);
  expect(system.calls("recover").length).toBeGreaterThan(3);
  expect(system.ids()).toEqual([]);
});

test.for([
  ["asks a person", { handlers: { recover: "ask" }, only: "lost-reply" }],
  ["is kept", { managing: { keep: true }, only: "clean-up" }],
])("there is no finding for a child that %s", async ([, options], { plane }) => {
  expect((await checked(plane, options)).findings).toEqual([]);
});

test.for([
  [
    "lost-reply",
    { recover: "retry" },
    /response was lost after write \d+, which created example.com\/record r\d of default\/a.*was made twice/,
  ],
  [
    "crash",
    { recover: () => undefined },
    /killed.*recover did not find example.com\/record r\d of default\/a, which create had made/,
  ],
  [
    "clean-up",
    { delete() {} },
    /example.com\/record r0 of default\/a with the ID "id-\d+" is left behind/,
  ],
  ["clean-up", { get: () => undefined }, /get did not find/],
  ["restart", { matches: () => false }, /It changed example.com\/record r0/],
])("%s finds the broken handler %o", async ([only, handlers, text], { plane }) => {
  const { findings } = await checked(plane, { handlers, only });
  expect(findings.map(({ message }) => message)).toContainEqual(expect.stringMatching(text));
});

test("a made-up token in a sample's Secret is put right for the clean-up", async ({ plane }) => {
  const system = recordSystem();
  for (const operation of ["create", "get", "update", "delete", "recover"])
    system.before[operation] = async (...given) => {
      const secret = await given.at(-1).get(Secret, { name: "login" });
      if (secret?.data?.token !== btoa("right")) throw new RetryableError("The token is refused");
    };
  const operator = () => {
    const made = createOperator({ name: "records" });
    made.controller(Widget, { ...withRecords(system.type()), reads: [Secret] });
    return made;
  };
  const samples = [
    {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "login" },
      stringData: { token: "right" },
    },
    { apiVersion: Widget.apiVersion, kind: "Widget", metadata: { name: "a" }, spec: {} },
  ];
  const { findings, notes } = await checkOperator({ plane, operator, samples, only: "history" });
  expect([findings, system.ids()]).toEqual([[], []]);
  expect(notes.join()).toMatch(/stringData.token, its runs kept failing.*The token is refused/);
});
