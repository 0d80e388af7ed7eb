import { startControlPlane } from "keelson/testing";
import { afterAll, test } from "vitest";

/** A check needs a server to itself, and mostly waits. So each test in progress has one, and passes it on. */
export function testOnFreePlane() {
  const free = [];
  afterAll(() => Promise.all(free.map((plane) => plane.stop())));
  return test.extend({
    async plane({ task }, use) {
      const plane = free.pop() ?? (await startControlPlane());
      await use(plane);
      // After a timeout the check is still at work there.
      if (task.result.state === "fail") await plane.stop();
      else free.push(plane);
    },
  });
}
