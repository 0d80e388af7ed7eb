import { once } from "node:events";
import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { issue } from "../../../src/webhook/certificates/issue.ts";
import { launch, script } from "../../support/processes.ts";
import { call, hookedOperator, reviewOf, serve } from "../../support/webhooks.ts";
import { eventually, test } from "../../support/world.ts";

const path = "/validate/configmap";

async function served(w, { validate = async () => {}, ...webhooks } = {}) {
  const operator = hookedOperator(w);
  operator.validator(ConfigMap, { validate });
  return Object.assign(operator, await serve(w, operator, { webhooks }));
}

test.concurrent(
  "a review of 12 MB is served, and a larger, malformed or slow one is refused",
  async ({ w }) => {
    const sizes = [];
    const operator = await served(w, { validate: ({ data }) => sizes.push(data.a.length) });
    for (const mark of "<>")
      await w.admin.request({
        method: "PATCH",
        path: `/api/v1/namespaces/${w.ns}/configmaps/a`,
        query: { fieldManager: "a" },
        contentType: "application/apply-patch+yaml",
        body: {
          apiVersion: "v1",
          kind: "ConfigMap",
          metadata: { name: "a" },
          data: { a: mark.repeat(1_000_000) },
        },
      });
    expect(sizes).toEqual([1_000_000, 1_000_000]);

    const open = () =>
      connect({
        host: "127.0.0.1",
        port: operator.inspect().ports.webhooks,
        rejectUnauthorized: false,
      })
        .on("error", () => {})
        .resume();
    const unused = open();
    const dripping = open();
    dripping.write("POST / HTTP/1.1\r\n");
    const dripEnded = once(dripping, "close");
    const results = await Promise.all([
      call(operator, path, {
        headers: { "content-length": 2 ** 25 + 1 },
        send: (outgoing) => outgoing.flushHeaders(),
      }),
      call(operator, path, { send: (outgoing) => outgoing.write("{") }),
      ...["{", "null", '{"kind":"AdmissionReview"}'].map((body) => call(operator, path, { body })),
      call(operator, "/other"),
      call(operator, path, { method: "GET" }),
    ]);
    expect(results.map(({ code }) => code)).toEqual([413, 408, 400, 400, 400, 404, 405]);
    await dripEnded;
    // The API server may keep a connection unused, and would not retry a call that met its close.
    unused.write("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n");
    expect(String((await once(unused, "data"))[0])).toMatch(/200 OK[^]*timeout=120/);
  },
);

test.concurrent("large reviews take turns, and do not hold up a small one", async ({ w }) => {
  let running = 0;
  let most = 0;
  const gate = deferred();
  const operator = await served(w, {
    async validate({ data }) {
      if (data === undefined) return;
      most = Math.max(most, ++running);
      await gate.promise;
      running -= 1;
    },
  });
  const body = Buffer.from(reviewOf({ data: { a: "x".repeat(15_000_000) } }));
  const large = Array.from({ length: 6 }, () => call(operator, path, { body }));
  await eventually(() => expect(running).toBe(2));
  expect(await call(operator, path, { body: reviewOf({}) })).toMatchObject({ code: 200 });
  gate.resolve();
  expect([most, ...(await Promise.all(large)).map(({ code }) => code)]).toEqual([
    2,
    ...large.map(() => 200),
  ]);
});

test.concurrent("with clientCa, only a client with its certificate gets through", async ({ w }) => {
  const cert = join(w.folder, "c.crt");
  const key = join(w.folder, "c.key");
  await launch([
    "openssl",
    ..."req -x509 -newkey rsa:2048 -nodes -subj /CN=a -out".split(" "),
    cert,
    "-keyout",
    key,
  ]).ended;
  const operator = await served(w, { clientCa: cert });
  expect(await call(operator, path, { body: reviewOf({}) })).toMatchObject({ code: 0 });
  expect(
    await call(operator, path, {
      body: reviewOf({}),
      cert: readFileSync(cert),
      key: readFileSync(key),
    }),
  ).toMatchObject({ code: 200 });
  await expect(served(w, { clientCa: key })).rejects.toThrow("clientCa must be a certificate");
});

test.concurrent(
  "certDir is reloaded when the kubelet swaps its link, and a bad pair is not",
  async ({ w }) => {
    const certDir = join(w.folder, "mounted");
    const mount = async (name, more = {}) => {
      const { cert, key, ca } = {
        ...(await issue(["127.0.0.1"], { expiresAt: Date.now() + 3_600_000 })),
        ...more,
      };
      mkdirSync(join(w.folder, name));
      for (const [file, text] of Object.entries({ "tls.crt": cert, "tls.key": key, "ca.crt": ca }))
        writeFileSync(join(w.folder, name, file), text);
      symlinkSync(name, `${certDir}.new`);
      renameSync(`${certDir}.new`, certDir);
    };
    await expect(served(w, { certDir })).rejects.toThrow("tls.crt and its key cannot be used");
    await mount("first");
    const operator = await served(w, { certDir });
    const serial = async () => (await call(operator, "/healthz")).serialNumber;
    const first = await serial();
    await mount("bad", { key: w.plane.key });
    await eventually(() => expect(w.logs.matching(/last good one stays/)).toHaveLength(1));
    expect(await serial()).toBe(first);
    await mount("second");
    await eventually(async () => expect(await serial()).not.toBe(first));
    await eventually(() => w.map("a"));
  },
);

test.concurrent(
  "large reviews and large responses can follow each other on one connection",
  async ({ w }) => {
    const operator = hookedOperator(w);
    operator.mutator(ConfigMap, {
      async mutate({ data }) {
        data.b = data.a;
        // The response is written late in a turn of the event loop, which then stands still for a moment.
        await new Promise((resolve) => {
          setImmediate(resolve);
          setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20));
        });
      },
    });
    await serve(w, operator);
    // The caller is another process, so that its next request can arrive before this one has seen its write end.
    const { stdout, stderr } = await w.launch(
      script(`
      import { Agent, request } from "node:https";
      const agent = new Agent({ keepAlive: true, maxSockets: 1, rejectUnauthorized: false });
      const body = ${JSON.stringify(reviewOf({ data: { a: "@" } }))}.replace("@", "x".repeat(100_000));
      const target = { agent, host: "127.0.0.1", port: ${operator.inspect().ports.webhooks}, path: "/mutate/configmap", method: "POST" };
      const send = () => new Promise((resolve) =>
        request(target, (response) => response.resume().on("end", () => resolve(response.statusCode))).on("error", ({ code }) => resolve(code)).end(body));
      console.log([...new Set(await Promise.all(Array.from({ length: 30 }, send)))].join());
      agent.destroy();`),
    ).ended;
    expect(stdout, stderr).toBe("200\n");
  },
);
