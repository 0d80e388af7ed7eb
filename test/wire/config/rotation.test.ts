import { rmSync } from "node:fs";
import { ConfigMap, ServiceAccount } from "keelson/kinds";
import { afterAll, beforeAll, expect, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { follow } from "../../support/follow.ts";
import { from, nameOf, userOf } from "../../support/identity.ts";
import { plugin, worldWithClientCa } from "../../support/credentials.ts";
import { eventually } from "../../support/world.ts";

let w;
beforeAll(async () => void (w = await worldWithClientCa()));
afterAll(() => w.end());

test("in a Pod, the token is read again as it rotates; so are certificate files, and an expired plugin runs again", async () => {
  let offsetMs = 0;
  const clock = {
    ...systemClock,
    now: () => systemClock.now() + offsetMs,
    wallTime: () => Date.now() + offsetMs,
  };
  const expiring = plugin(w, "expiring", {});
  const rotate = async (name) => {
    const token = await w.token(name);
    for (const [file, content] of Object.entries({
      token,
      namespace: "home",
      "ca.crt": w.plane.cert,
      "own.crt": w.pem(`${name}.crt`),
      "own.key": w.pem(`${name}.key`),
    }))
      w.file(file, content);
    expiring.set({
      token,
      expirationTimestamp: new Date(clock.wallTime() + 600_000).toISOString(),
    });
  };
  await rotate("one");
  const pod = await from(
    w,
    { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: new URL(w.plane.url).port },
    { clock, serviceAccountFolder: w.folder },
  );
  const others = [
    { "client-certificate": "own.crt", "client-key": "own.key" },
    { exec: expiring.exec },
  ].map((user) => w.open({ kubeconfig: w.kubeconfig({ user }), clock }));
  const names = async () => Promise.all([pod, ...(await Promise.all(others))].map(nameOf));
  expect([pod.namespace, await names()]).toEqual(["home", ["one", "one", "one"]]);
  await rotate("two");
  offsetMs = 31_000;
  expect(await names()).toEqual(["two", "two", "one"]);
  w.file("token", "");
  offsetMs = 601_000;
  expect(await names()).toEqual(["two", "two", "two"]);
  expect(expiring.runs().map((info) => JSON.parse(info).spec.cluster.server)).toEqual([
    w.plane.url,
    w.plane.url,
  ]);
});

test("after a token is revoked, 50 requests share one refresh and all succeed, as does the next watch", async () => {
  const old = await w.token("revoked");
  const fresh = w.adminUser.token;
  const { exec, set, runs } = plugin(w, "revoking", { token: old });
  const clients = await Promise.all(
    [{ tokenFile: w.file("revoking", old) }, { exec }, { token: old }].map((user) =>
      w.open({ kubeconfig: w.kubeconfig({ user }) }),
    ),
  );
  expect(await Promise.all(clients.map(nameOf))).toEqual(["revoked", "revoked", "revoked"]);
  await w.admin.delete(ServiceAccount, w.key("revoked"));
  const unrenewable = clients.pop();
  await eventually(() => expect(userOf(unrenewable)).rejects.toMatchObject({ code: 401 }));
  w.file("revoking", fresh);
  set({ token: fresh });
  for (const client of clients) {
    expect(new Set(await Promise.all(Array.from({ length: 50 }, () => nameOf(client))))).toEqual(
      new Set(["admin"]),
    );
    await follow(w, ConfigMap, { client }).expectLines("snapshot");
  }
  expect(runs()).toHaveLength(2);
});

test("a 401 is tried once more and no more, and a watch that meets one goes on", async () => {
  const { exec, runs } = plugin(w, "refused", { token: w.adminUser.token });
  const client = await w.open({
    kubeconfig: w.kubeconfig({ user: { exec }, cluster: { server: w.proxy.url } }),
  });
  w.proxy.inject({ name: "refused" }, { type: "answer", code: 401 });
  await expect(client.get(ConfigMap, w.key("refused"))).rejects.toMatchObject({ code: 401 });
  expect([w.proxy.requests({ name: "refused" }).length, runs().length]).toEqual([2, 2]);
  w.proxy.inject({ verb: "watch" }, { type: "answer", code: 401, times: 1 });
  const { expectLines, monitor } = follow(w, ConfigMap, { client });
  await expectLines("snapshot");
  expect([runs().length, monitor.stats().watchErrors]).toEqual([3, 0]);
  await monitor.close();
});

// Last, as it leaves the server with a certificate that the other tests do not trust.
test("a half-written CA file leaves the old CA in use, and a new CA is picked up with verification on", async () => {
  let offsetMs = 0;
  const cluster = {
    "certificate-authority-data": undefined,
    "certificate-authority": w.file("rotating.crt", w.plane.cert),
  };
  const client = await w.open({
    kubeconfig: w.kubeconfig({ cluster }),
    clock: { ...systemClock, now: () => systemClock.now() + offsetMs },
  });
  const { expectLines } = follow(w, ConfigMap, { client });
  await expectLines("snapshot");
  w.file("rotating.crt", w.plane.cert.slice(0, -200));
  offsetMs = 31_000;
  client.connection.closeIdleConnections();
  expect(await nameOf(client)).toBe("admin");

  for (const name of ["apiserver.crt", "apiserver.key"]) rmSync(w.servers.path(name));
  await w.control.restartApiServer();
  await expect(userOf(client)).rejects.toThrow(/certificate/);
  w.file("rotating.crt", w.servers.asUpstream().cert);
  await eventually(() => client.create(ConfigMap, { metadata: w.key("after") }));
  await expectLines("snapshot", "added after");
});
