import { expect } from "vitest";
import { eventually, test } from "../../support/world.ts";
import { scratch } from "../../support/scratch.ts";

const tour = [process.execPath, "--import", "tsx", "examples/tenant/tour.ts"];
test.concurrent("the tour ends by itself with --once", async ({ w }) => {
  const { env, expectNothingLeft } = scratch(w);
  expect(await w.launch([...tour, "--once"], { env }).ended).toMatchObject({
    code: 0,
    stderr: "",
    stdout: expect.stringMatching(
      /Ready=False[^]*Warning PlanMissing[^]*Ready=True[^]*It comes back.\n.*100 Pods/,
    ),
  });
  await expectNothingLeft();
});

test.concurrent(
  "the tour prints a kubectl line that works, and Ctrl-C stops everything",
  async ({ w }) => {
    const { env, expectNothingLeft } = scratch(w);
    const run = w.launch(tour, { env });
    const line = await eventually(() => /^ +(.* get tenants)$/m.exec(run.stdout)[1], 120_000);
    expect((await w.launch([...line.split(" "), "--cache-dir", w.folder]).ended).stdout).toMatch(
      /READY[^]*globex +True/,
    );
    run.child.kill("SIGINT");
    expect((await run.ended).code).toBe(0);
    await expectNothingLeft();
  },
);
