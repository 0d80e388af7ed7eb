import { once } from "node:events";
import { connect } from "node:net";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { podOnKubelet } from "../../support/kubelet.ts";
import { eventually, test } from "../../support/world.ts";

test("the fault proxy's stop ends a connection that has not finished its handshake", async ({
  w,
}) => {
  const socket = connect(Number(new URL(w.proxy.url).port), "127.0.0.1").on("error", () => {});
  w.defer(() => socket.destroy());
  await once(socket.resume(), "connect");
  // Connections are accepted in turn, so by this answer the first one has been too.
  await w.client.get(ConfigMap, w.key("a"));
  const stopped = w.proxy.stop();
  await eventually(() => expect(socket.destroyed).toBe(true), 10_000);
  await stopped;
});

test("an exec passes the fault proxy without a warning from Node", async ({ w }) => {
  const warnings = [];
  const note = ({ message }) => warnings.push(message);
  process.on("warning", note);
  w.defer(() => process.off("warning", note));
  const pod = await podOnKubelet(w, { exec: () => ({ stdout: "out" }) });
  expect(await w.client.exec(pod, { command: ["a"] })).toMatchObject({ stdout: "out" });
  expect(warnings).toEqual([]);
});
