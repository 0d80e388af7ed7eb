import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "the leader keeps the status map filled, with error classes and no error text",
  async ({ w }) => {
    await w.widget("a");
    const { stop } = controlled(
      w,
      { reconcile: () => Promise.reject(new SyntaxError("hunter2")) },
      { leaderElection: true, statusMap: { intervalMs: 50 } },
    );
    const described = () => w.kubectl(["describe", "configmap", "test-status", "-n", w.ns]);
    await eventually(async () =>
      expect(await described()).toMatch(
        /name: widget\s+state: running\s+queueDepth: 0[^]*lastError: SyntaxError[^]*objects: 1[^]*delivered: [1-9]/,
      ),
    );
    await stop();
    expect(await described()).toMatch(/^(?![^]*hunter2)[^]*state: stopped/);
  },
);
