import { createStatusMap } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { eventually, test } from "../../support/world.ts";
import { pipeline } from "../../support/pipeline.ts";

function statusMap(w, options = {}) {
  const { events } = pipeline(w);
  const status = createStatusMap({ client: w.client, events, component: "scaler", ...options });
  const stored = () => w.admin.get(ConfigMap, w.key("scaler-status"));
  return {
    events,
    status,
    stored,
    text: async () => (await stored()).data.status.replace(/^.*\n/, ""),
  };
}

test.concurrent(
  "the status map has a heading and a time, and unchanged text waits for the heartbeat",
  async ({ w }) => {
    const clock = new ManualClock();
    const { status, stored } = statusMap(w, { clock, annotation: "example.com/at" });
    await status.write({ healthy: true, nodeGroups: 3 });
    await clock.advance(59_000);
    await status.write({ healthy: true, nodeGroups: 3 });
    expect(await stored()).toMatchObject({
      metadata: { annotations: { "example.com/at": "2030-01-01T00:00:00Z" } },
      data: { status: "# scaler status at 2030-01-01T00:00:00Z\nhealthy: true\nnodeGroups: 3\n" },
    });
    await clock.advance(1_000);
    await status.write({ healthy: true, nodeGroups: 3 });
    expect((await stored()).metadata.annotations["example.com/at"]).toBe("2030-01-01T00:01:00Z");
  },
);

test.concurrent(
  "the status map copes with no data, other keys, races, size, deletion and failure",
  async ({ w }) => {
    const { status, stored, text } = statusMap(w);
    const release = w.proxy.inject({ verb: "create" }, { type: "hold" });
    const first = status.write("first");
    await eventually(() => expect(w.proxy.open({ verb: "create" })).toHaveLength(1));
    await w.map("scaler-status");
    release();
    await Promise.all([
      first,
      ...Array.from({ length: 20 }, (_, index) => status.write(`write ${index}`)),
    ]);
    expect(await text()).toBe("write 19");

    await w.edit(ConfigMap, "scaler-status", { data: { theirs: "x".repeat(300_000) } });
    for (const character of ["😀", "\0"]) {
      await status.write(character.repeat(1_100_000));
      expect((await stored()).data).toEqual({
        theirs: "x".repeat(300_000),
        status: expect.stringContaining(`${character}\n... (cut`),
      });
    }
    w.proxy.inject({ verb: "patch" }, { type: "answer", code: 500, times: 1 });
    await expect(status.write("same")).rejects.toMatchObject({ code: 500 });
    await status.write("same");
    await w.admin.delete(ConfigMap, w.key("scaler-status"));
    await status.write("same");
    expect(await text()).toBe("same");
  },
);

test.concurrent(
  "the status map's Events wait for its UID, follow a new one, and do not undo a delete",
  async ({ w }) => {
    const { events, status, stored, text } = statusMap(w);
    for (const _life of [1, 2]) {
      status.record({ reason: "ScaledUp", message: "3 -> 5" });
      await events.flush();
      expect(await text()).toBe("Initializing");
      expect(await w.events({ "involvedObject.uid": (await stored()).metadata.uid })).toHaveLength(
        1,
      );
      await w.admin.delete(ConfigMap, w.key("scaler-status"));
    }
    await status.write("last");
    status.record({ reason: "Stopping", message: "" });
    await status.delete();
    await status.delete();
    expect([(await events.close()).delivered, await stored()]).toEqual([3, undefined]);
  },
);

test.concurrent("a disabled status map sends nothing", async ({ w }) => {
  const { events, status } = statusMap(w, { enabled: false });
  status.record({ reason: "A", message: "" });
  await Promise.all([status.write("a"), status.delete(), events.close()]);
  expect(w.proxy.requests()).toEqual([]);
});
