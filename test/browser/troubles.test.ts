import { setTimeout as sleep } from "node:timers/promises";
import { TerminalError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { aborted } from "../../src/base/waiting.ts";
import { browseOperator, shown } from "../support/browser.ts";
import { uniqueResource, Widget } from "../support/widget.ts";
import { eventually, test, times } from "../support/world.ts";

const debug = { port: 0 };

test("among 2,000 objects, the three that are not Ready come first, are counted and can be filtered", async ({
  w,
}) => {
  await times(2_000, (index) => w.widget(`shop-${index}`));
  const unready = ["shop-1999", "shop-700", "shop-999"];
  const { operator, page, shows, texts, rowsAre, screenshot } = await shown(w, {
    concurrency: 8,
    reconcile({ metadata: { name } }, ctx) {
      for (const type of ["Alpha", "Beta", "Gamma"])
        ctx.setCondition({ type, status: "True", reason: "Fine" });
      const verdict = unready.includes(name)
        ? { status: "False", reason: "PlanMissing", message: "There is no plan" }
        : { status: "True", reason: "Deployed" };
      ctx.setCondition({ type: "Ready", ...verdict });
    },
  });
  await w.settled(operator);
  await page.goto(page.url().split("#")[0]);
  await shows(".counts", /0 Failing\s+3 Not Ready[^]*0 Waiting\s+2000 All/);
  expect((await texts("#objects b")).slice(0, 3)).toEqual(unready.map((name) => `${w.ns}/${name}`));
  await shows("#findings", /Not Ready: PlanMissing\s+There is no plan/);
  await screenshot("not-ready");
  await page.fill("#filter", "Ready=False");
  await rowsAre(unready);
  await page.fill("#filter", "");
  await page.click(".counts a:has-text('Not Ready')");
  await rowsAre(unready);
});

test.concurrent(
  "outside keelson dev a failure has its count and its next run, and no text or value",
  async ({ w }) => {
    await w.widget("a");
    const { shows, choose, page, url } = await shown(w, {
      backoff: { initialMs: 100, maxMs: 600_000 },
      reconcile(_widget, ctx) {
        ctx.setStatus({ note: "hunter2" });
        throw new Error("cannot reach billing");
      },
    });
    await choose("a");
    await shows("#findings", /The run has failed \d+ times in a row\s+The run failed with Error/);
    await shows("#next-run", /The next run is in \d+ m?s/);
    await shows("#runs", "status.note");
    const sent = await (await fetch(`${url}state?${new URL(page.url()).hash.slice(1)}`)).text();
    expect(sent).toContain("status.note");
    expect(sent).not.toMatch(/billing|hunter2|troubles\.test/);
  },
);

test.concurrent(
  "a deletion that is held says since when and by whom, and is never green",
  async ({ w }) => {
    await w.widget("ours");
    await w.widget("theirs", {}, { finalizers: ["backup.example.com/hold"] });
    const { operator, shows, choose, texts, screenshot } = await shown(w, {
      reconcile: (_widget, ctx) =>
        ctx.setCondition({ type: "Ready", status: "True", reason: "Fine" }),
      finalizer: {
        name: "example.com/billing",
        cleanUp({ metadata: { name } }) {
          if (name === "ours") throw new Error("no");
        },
      },
    });
    await w.settled(operator);
    await shows("#objects .good", /Ready\s+Ready/);
    for (const name of ["ours", "theirs"]) await w.admin.delete(Widget, w.key(name));
    await shows(".counts", /1 Failing[^]*2 Stuck in deletion/);
    await choose("ours");
    await shows(
      "#findings",
      /The clean-up has failed[^]*Being deleted since \d[^]*held by the finalizer example.com\/billing/,
    );
    await screenshot("deletion");
    await choose("theirs");
    await shows("#findings", /held by the finalizer backup.example.com\/hold$/);
    expect(await texts(":is(#objects, #conditions, main > .line) .good")).toEqual([]);
  },
);

test.concurrent(
  "two controllers of one kind have their own rows, runs and Events",
  async ({ w }) => {
    await w.widget("a");
    const operator = w.operator({ debug });
    operator.controller(Widget, {
      name: "billing",
      reconcile: () => Promise.reject(new TerminalError("No card", { reason: "Unpaid" })),
    });
    operator.controller(Widget, {
      name: "mail",
      reconcile: (_widget, ctx) => ctx.events.record({ reason: "Mailed", message: "Sent" }),
    });
    w.run(operator);
    const { page, shows, texts } = await browseOperator(w, operator);
    await shows(
      "#objects",
      /Failing\s+Widget, controller billing\s+No card\s+\S+\s+Widget, controller mail$/,
    );
    await page.click("#objects a:has-text('billing')");
    await shows("#runs", /of billing[^]*Unpaid No card/);
    expect((await texts("main")).join()).not.toContain("Mailed");
    await page.click("#objects a:has-text('mail')");
    await shows("#runs", /of mail[^]*Mailed Sent/);
    expect((await texts("main")).join()).not.toContain("No card");
  },
);

test.concurrent(
  "slow failures and loops stay marked while they run, and lose the mark when they end",
  async ({ w }) => {
    await Promise.all([w.widget("slow"), w.widget("loops")]);
    let count = 0;
    let isMended = false;
    const { shows, texts, choose, refreshed } = await shown(w, {
      owns: [ConfigMap],
      concurrency: 2,
      backoff: { initialMs: 1, maxMs: 1 },
      async reconcile({ metadata: { name } }, ctx) {
        if (isMended) return;
        await sleep(name === "slow" ? 1_500 : 50);
        if (name === "slow") throw new Error("late");
        await ctx.get(ConfigMap, { name });
        await ctx.apply(ConfigMap, { metadata: { name }, data: { at: `${count++}` } });
      },
    });
    await shows(".counts", /1 Failing[^]*1 Looping/);
    for (let looks = 0; looks < 3; looks++) {
      await refreshed();
      expect((await texts(".counts")).join()).toMatch(/1 Failing[^]*1 Looping/);
    }
    await choose("loops");
    await shows(
      "#findings",
      /In a loop\s+This object keeps running itself: widget writes data.at of ConfigMap/,
    );
    isMended = true;
    await shows(".counts", /0 Failing[^]*0 Looping/);
  },
);

test.concurrent("an object that is created again has a clean timeline", async ({ w }) => {
  await w.widget("a");
  const { shows, texts, choose } = await shown(w, {
    reconcile({ spec }) {
      if (spec.size === 1) throw new TerminalError("The old one");
    },
  });
  await choose("a");
  await shows("#runs", "The old one");
  await w.admin.delete(Widget, w.key("a"));
  await shows("main", "This object is gone");
  await w.widget("a", { size: 2 });
  await shows("#runs", "succeeded");
  expect((await texts("main")).join()).not.toContain("The old one");
});

test.concurrent(
  "it says why nothing has run: a missing CRD, when, a pause, a run that hangs, busy workers",
  async ({ w }) => {
    const end = new AbortController();
    const Missing = uniqueResource();
    for (const name of ["excluded", "frozen", "hangs"]) await w.widget(name);
    const { shows, choose, screenshot } = await shown(w, {
      owns: [Missing],
      concurrency: 1,
      when: ({ metadata }) => metadata.name !== "excluded",
      paused: ({ metadata }) => metadata.name === "frozen",
      reconcile: () => aborted(end.signal),
    });
    w.defer(() => end.abort());
    await shows("#notices", /The controller widget waits for the CRD things\./);
    await choose("hangs");
    await shows("#findings", /Its controller is waiting[^]*waits for the CRD/);
    await screenshot("waiting");
    await installCrds(w.admin, [Missing]);
    await shows("#findings", /A run is in progress since [^]*The reconciler has not returned yet/);
    await choose("excluded");
    await shows("#findings", /"when" of its controller excludes it/);
    await choose("frozen");
    await shows("#findings", /Paused\s+The option "paused"/);
    await w.widget("next");
    await choose("next");
    await shows("#findings", /Waiting for a worker since/);
    await shows(".counts", /1 Paused\s+2 Waiting/);
  },
);

test.concurrent("Ready is not green for an earlier generation", async ({ w }) => {
  await w.widget("a");
  const { shows, texts, choose } = await shown(w, {
    reconcile({ spec }, ctx) {
      if (spec.size === 1) ctx.setCondition({ type: "Ready", status: "True", reason: "Fine" });
    },
  });
  await choose("a");
  await shows("#conditions .good", "Ready=True");
  await w.edit(Widget, "a", { spec: { size: 2 } });
  await shows("#conditions", /Ready=True\s+Fine \(of an earlier generation\)/);
  await shows(".counts", "1 Not Ready");
  expect(await texts(":is(#objects, #conditions) .good")).toEqual([]);
});

test.concurrent("a standby says who leads", async ({ w }) => {
  await w.widget("a");
  const [leader, standby] = ["first", "second"].map((identity) => {
    const operator = w.operator({ debug, leaderElection: { identity } });
    operator.controller(Widget, { reconcile() {} });
    return operator;
  });
  w.run(leader);
  await eventually(() => expect(leader.inspect().phase).toBe("running"));
  w.run(standby);
  const { shows, choose } = await browseOperator(w, standby);
  await shows("#notices", "This replica is on standby, and runs nothing. The leader is first");
  await choose("a");
  await shows("#next-run", "This replica does not run it");
});
