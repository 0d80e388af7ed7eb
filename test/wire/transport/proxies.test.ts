import { createServer } from "node:net";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { follow } from "../../support/follow.ts";
import { expectSameAsKubectl, nameOf, userOf } from "../../support/identity.ts";
import { script } from "../../support/processes.ts";
import { httpProxy, listening, socksProxy, tcpTunnel } from "../../support/tunnels.ts";
import { eventually, test } from "../../support/world.ts";

test("IPv6 works, and so does plain HTTP with a path prefix, as with kubectl proxy", async ({
  w,
}) => {
  const { port } = await tcpTunnel(w, "::1");
  await expectSameAsKubectl(
    w,
    w.kubeconfig({
      cluster: { server: `https://[::1]:${port}`, "tls-server-name": "kubernetes.default" },
    }),
    "admin",
  );
  const proxy = w.launch([w.plane.kubectl, "proxy", "--port=0", "--api-prefix=/k8s/c1/"]);
  const address = await eventually(() => /serve on (\S+)/.exec(proxy.stdout)[1]);
  const client = await w.open({
    kubeconfig: w.kubeconfig({
      cluster: { server: `http://${String(address)}/k8s/c1/` },
      user: { token: "is-not-sent" },
    }),
  });
  expect(await nameOf(client)).toBe("admin");
  await follow(w, "cm", { client }).expectLines("snapshot");
});

test("HTTP and SOCKS proxies carry requests and watches, from the kubeconfig or the environment", async ({
  w,
}) => {
  const http = await httpProxy(w);
  const socks = await socksProxy(w);
  // This name is never looked up: only the proxies see it, and they lead to the test's server.
  const cluster = {
    server: "https://cluster.invalid:6443",
    "tls-server-name": "kubernetes.default",
  };
  for (const [proxy, url, asked] of [
    [http, `http://me:p%40ss@127.0.0.1:${http.port}`, "cluster.invalid:6443 me:p@ss"],
    [socks, `socks5://127.0.0.1:${socks.port}`, "cluster.invalid:6443"],
  ]) {
    await expectSameAsKubectl(w, w.kubeconfig({ cluster }), "admin", {
      HTTPS_PROXY: url,
      NO_PROXY: "other.invalid",
    });
    const client = await expectSameAsKubectl(
      w,
      w.kubeconfig({ cluster: { ...cluster, "proxy-url": url } }),
      "admin",
    );
    const before = proxy.connections;
    await userOf(client);
    expect([proxy.connections, new Set(proxy.asked)]).toEqual([before, new Set([asked])]);
    await follow(w, ConfigMap, { client }).expectLines("snapshot");
  }
});

test("an https proxy is used only if its certificate is trusted", async ({ w }) => {
  const proxy = await httpProxy(w, { isSecure: true });
  const kubeconfig = w.kubeconfig({ cluster: { "proxy-url": `https://127.0.0.1:${proxy.port}` } });
  await expect(userOf(await w.open({ kubeconfig }))).rejects.toThrow(/Unreachable.*self.signed/);
  expect(proxy.asked).toEqual([]);
  const program = `import { connect } from "keelson";
    const client = await connect();
    for (const name of ["cm", "deploy"]) console.log((await client.resolveKind(name)).kind);`;
  const env = { KUBECONFIG: kubeconfig, NODE_EXTRA_CA_CERTS: w.file("ca.pem", w.plane.cert) };
  expect(await w.launch(script(program), { env }).ended).toEqual({
    code: 0,
    stdout: "ConfigMap\nDeployment\n",
    stderr: "",
  });
  expect(proxy.asked).toContain(new URL(w.plane.url).host);
});

test.for(["http", "socks5"])(
  "a request that times out at a silent %s proxy leaves no socket",
  async (scheme, { w }) => {
    const silent = await listening(
      w,
      createServer((socket) => socket.resume()),
    );
    const client = await w.open({
      kubeconfig: w.kubeconfig({
        cluster: { "proxy-url": `${scheme}://127.0.0.1:${silent.port}` },
      }),
      timeoutMs: 1_000,
    });
    await expect(userOf(client)).rejects.toMatchObject({ reason: "Timeout" });
    await eventually(
      () => expect([silent.connections, silent.sockets.size]).toEqual([1, 0]),
      10_000,
    );
  },
);

test("a proxy's refusal is not taken for the server's", async ({ w }) => {
  const { port } = await listening(
    w,
    createServer((socket) => socket.once("data", () => socket.end("HTTP/1.1 403 No\r\n\r\n"))),
  );
  const client = await w.open({
    kubeconfig: w.kubeconfig({ cluster: { "proxy-url": `http://127.0.0.1:${port}` } }),
  });
  await expect(userOf(client)).rejects.toMatchObject({
    reason: "Unreachable",
    message: expect.stringMatching(/proxy .* answered 403/),
  });
});
