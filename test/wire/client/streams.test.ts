import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { podOnKubelet } from "../../support/kubelet.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "logs come line by line through the API server, and leaving the loop ends the request",
  async ({ w }) => {
    await podOnKubelet(w, {
      logs({ url }, response) {
        const bytes = Buffer.from(`${url}\né\n${"x".repeat(1_500_000)}\nlast`);
        const middle = bytes.indexOf("é") + 1;
        response.write(bytes.subarray(0, middle), () =>
          response[url.includes("follow") ? "write" : "end"](bytes.subarray(middle)),
        );
      },
    });
    const read = async (options, count) => {
      const lines = [];
      for await (const line of w.client.logs(w.key("a"), options))
        if (lines.push(line.length > 999 ? line.length : line) === count) break;
      return lines;
    };
    expect(await read({ tailLines: 0 })).toEqual([
      `/containerLogs/${w.ns}/a/a?tailLines=0`,
      "é",
      2 ** 20,
      1_500_000 - 2 ** 20,
      "last",
    ]);
    expect(await read({ follow: true }, 2)).toHaveLength(2);
    await eventually(() => expect(w.proxy.open()).toEqual([]));
    await expect(read({ container: "b&follow=true" })).rejects.toMatchObject({ code: 400 });
  },
);

test.concurrent(
  "exec passes arguments and input as they are, and gives the output and exit code",
  async ({ w }) => {
    const failed = {
      status: "Failure",
      reason: "NonZeroExitCode",
      details: { causes: [{ reason: "ExitCode", message: "3" }] },
    };
    const pod = await podOnKubelet(w, {
      exec: (command, input) => ({
        stdout: JSON.stringify(command),
        stderr: input,
        status: { false: failed, missing: { status: "Failure", message: "no such program" } }[
          command[0]
        ],
      }),
    });
    const command = ["echo", "a b; $(c)", "", "&stdin=é"];
    const stdin = "é".repeat(100_000);
    expect(await w.client.exec(pod, { command, stdin })).toEqual({
      exitCode: 0,
      stdout: JSON.stringify(command),
      stderr: stdin,
    });
    expect(await w.client.exec(pod, { command: ["false"], stdin: "" })).toMatchObject({
      exitCode: 3,
    });
    await expect(w.client.exec(pod, { command: ["missing"] })).rejects.toThrow("no such program");
    await expect(w.client.exec(pod, { command, stdin, maxOutputBytes: 1_000 })).rejects.toThrow(
      "raise maxOutputBytes",
    );
    await expect(w.client.exec(pod, { command: "ls -l" })).rejects.toThrow("must be a list");
    await expect(w.client.exec(w.key("b"), { command })).rejects.toMatchObject({
      reason: "NotFound",
    });
  },
);

test.concurrent("an exec that is cut, aborted or too slow is no success", async ({ w }) => {
  let started = 0;
  const pod = await podOnKubelet(w, { exec: () => new Promise(() => (started += 1)) });
  const endedBy = async (end, client = w.client) => {
    const running = client.exec(pod, { command: ["sleep"] }).catch((error) => error);
    const before = started;
    await eventually(() => expect(started).toBe(before + 1));
    end();
    return running;
  };
  expect(await endedBy(() => w.proxy.cut())).toMatchObject({ reason: "Unreachable" });
  const scope = new AbortController();
  expect(await endedBy(() => scope.abort("lost"), w.client.with({ signal: scope.signal }))).toBe(
    "lost",
  );
  await expect(w.client.exec(pod, { command: ["sleep"], timeoutMs: 300 })).rejects.toMatchObject({
    reason: "Timeout",
  });
});

test.concurrent(
  "portForward carries bytes both ways, and reports the kubelet's error and a cut",
  async ({ w }) => {
    const pod = await podOnKubelet(w, {
      forward(socket, { searchParams }) {
        const port = Number(searchParams.get("port"));
        let echoed = 0;
        for (const channel of [0, 1]) socket.send(Buffer.of(channel, port & 255, port >> 8));
        if (port === 1) socket.send(Buffer.from("\x01connection refused"));
        socket.on("message", (data) => {
          socket.send(data);
          echoed += data.length - 1;
          if (echoed === 3_000_000) socket.close(1000);
        });
      },
    });
    const stream = await w.client.portForward(pod, { port: 5432 });
    const sent = Buffer.alloc(3_000_000, "0123456");
    stream.end(sent);
    const echo = await buffer(stream);
    expect([echo.length, echo.equals(sent)]).toEqual([sent.length, true]);
    await expect(buffer(await w.client.portForward(pod, { port: 1 }))).rejects.toThrow(
      "connection refused",
    );

    const cut = await w.client.portForward(pod, { port: 2 });
    w.proxy.cut();
    expect((await once(cut, "error"))[0]).toMatchObject({ reason: "Unreachable" });
  },
);

test.concurrent(
  "the write guard covers exec, portForward and any request but a GET",
  async ({ w }) => {
    const client = w.client.with({
      guard() {
        throw new Error("not the leader");
      },
    });
    const calls = [
      client.exec(w.key("a"), { command: ["a"] }),
      client.portForward(w.key("a"), { port: 1 }),
      client.request({ method: "POST", path: "/a" }),
    ];
    expect(await Promise.all(calls.map((call) => call.catch(({ message }) => message)))).toEqual(
      calls.map(() => "not the leader"),
    );
    await client.request({ method: "GET", path: "/version" });
    expect(w.proxy.requests()).toHaveLength(1);
  },
);

test.concurrent("a log line that is too long is split between characters", async ({ w }) => {
  const line = `x${"😀".repeat(700_000)}`;
  await podOnKubelet(w, { logs: (_request, response) => response.end(line) });
  const pieces = [];
  for await (const piece of w.client.logs(w.key("a"))) pieces.push(piece);
  expect(pieces.map((piece) => piece.isWellFormed())).toEqual([true, true]);
  expect(pieces.join("") === line).toBe(true);
});

test.concurrent("an exec rejects when the kubelet dies", async ({ w }) => {
  const pod = await podOnKubelet(w, { exec: () => ({ stdout: "half", status: null }) });
  for (const stdin of [undefined, ""])
    await expect(w.client.exec(pod, { command: ["dump"], stdin })).rejects.toMatchObject({
      reason: "Unreachable",
    });
});

test.concurrent("exec gives bytes that are no text as they are, or says how to", async ({ w }) => {
  const packed = gzipSync("dump");
  const pod = await podOnKubelet(w, { exec: ([stream]) => ({ [stream]: packed }) });
  for (const stream of ["stdout", "stderr"]) {
    const command = [stream];
    await expect(w.client.exec(pod, { command })).rejects.toThrow('Pass encoding: "buffer"');
    expect((await w.client.exec(pod, { command, encoding: "buffer" }))[stream]).toEqual(packed);
  }
  await expect(w.client.exec(pod, { command: ["a"], encoding: "hex" })).rejects.toThrow("must be");
});

test.concurrent("a silent exec sends a ping every 5 s, until it ends", async ({ w }) => {
  const clock = new ManualClock();
  let kubelet;
  const pod = await podOnKubelet(w, {
    exec: (_command, _input, socket) => new Promise((finish) => (kubelet = { socket, finish })),
  });
  const client = await w.open({ kubeconfig: w.plane.kubeconfig, clock });
  const running = client.exec(pod, { command: ["sleep"] });
  await eventually(() => expect(kubelet).toBeDefined());
  let pings = 0;
  kubelet.socket.on("ping", () => (pings += 1));
  await eventually(async () => {
    await clock.advance(5_000);
    expect(pings).toBeGreaterThan(1);
  });
  kubelet.finish({});
  expect((await running).exitCode).toBe(0);
});

test.concurrent(
  "a forwarded connection that a run leaves open ends with the run",
  async ({ w }) => {
    let isClosed = false;
    const pod = await podOnKubelet(w, {
      forward: (socket) => socket.on("close", () => (isClosed = true)),
    });
    let stream;
    controlled(w, {
      async reconcile(_widget, ctx) {
        stream = await ctx.client.portForward(pod, { port: 80 });
        stream.end("bye");
      },
    });
    await w.widget("a");
    await eventually(() => expect([isClosed, stream.closed]).toEqual([true, true]));
  },
);
