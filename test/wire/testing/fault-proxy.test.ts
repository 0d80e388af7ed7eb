import { once } from "node:events";
import { connect } from "node:net";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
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
