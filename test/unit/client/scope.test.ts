import { expect, test } from "vitest";
import { nestedScope } from "../../../src/client/scope.ts";

test("a nested scope keeps every signal, guard and trace of its parents", () => {
  const calls = [];
  const layer = (name) => ({
    signal: AbortSignal.abort(name),
    guard: () => calls.push(`guard ${name}`),
    trace: () => () => calls.push(`traced ${name}`),
    fieldManager: name,
  });
  const nothing = {
    signal: undefined,
    guard: undefined,
    trace: undefined,
    fieldManager: undefined,
  };
  const scope = [layer("outer"), layer("inner"), nothing].reduce(nestedScope, { signals: [] });
  scope.guard();
  scope.trace({})();
  expect([scope.signals.map(({ reason }) => reason), calls, scope.fieldManager]).toEqual([
    ["inner", "outer"],
    ["guard outer", "guard inner", "traced outer", "traced inner"],
    "inner",
  ]);
});
