import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { z } from "zod";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "settings follow their map: a bad value keeps the last good one, and deletion restores the defaults",
  async ({ w }) => {
    await w.widget("a");
    const operator = w.operator();
    const seen = [];
    const settings = operator.settings({
      name: "tuning",
      defaults: { limit: "1" },
      parse: z.object({ limit: z.coerce.number() }),
    });
    operator.controller(Widget, {
      reconcile: (_widget, ctx) => void seen.push(ctx.settings(settings).limit),
    });
    w.run(operator);
    await w.settled(operator);
    expect(seen).toEqual([1]);
    await w.map("tuning", { limit: "5" });
    await w.settled(operator);
    expect(seen).toEqual([1, 5]);
    await w.map("tuning", { limit: "many" });
    await w.settled(operator);
    expect(await w.events({ "involvedObject.name": "tuning" })).toMatchObject([
      {
        type: "Warning",
        reason: "InvalidSettings",
        message: expect.stringContaining("data.limit"),
      },
    ]);
    expect(settings.current).toEqual({ limit: 5 });
    await w.admin.delete(ConfigMap, w.key("tuning"));
    await w.settled(operator);
    expect(seen).toEqual([1, 5, 1]);
  },
);

test.concurrent("the log level follows a map, overall and for each controller", async ({ w }) => {
  await w.widget("a");
  const operator = w.operator({ logLevel: "info", logLevelMap: { name: "logging" } });
  const levels = {};
  for (const name of ["one", "two"])
    operator.controller(Widget, {
      name,
      reconcile: (_widget, { log }) => {
        levels[name] = log.level;
        return { requeueAfterMs: 20 };
      },
    });
  w.run(operator);
  for (const [data, expected] of [
    [
      { level: "error", "level.two": "debug" },
      { one: "error", two: "debug" },
    ],
    [{}, { one: "info", two: "info" }],
  ]) {
    await w.map("logging", data);
    await eventually(() => expect(levels).toEqual(expected));
  }
  expect(new Set(w.logs.matching(/^Reconciled/).map(({ controller }) => controller))).toEqual(
    new Set(["two"]),
  );
});
