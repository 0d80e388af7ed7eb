import { once } from "node:events";
import type { Agent, AgentOptions } from "node:http";
import { connect as connectTcp, type Socket } from "node:net";
import { connect as connectTls, type ConnectionOptions } from "node:tls";
import { hostOf } from "./proxy.ts";

export type AgentFactory = (options: AgentOptions) => Agent;

/** A request that ends before it has a socket must not leave one talking to the proxy. */
export interface Abandonable {
  readonly abandoned?: AbortSignal | undefined;
}

/** Agents that reach the server through an HTTP or SOCKS proxy. */
export async function loadProxyAgent(proxy: URL, server: URL): Promise<AgentFactory> {
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  return (options) => {
    // This one only keeps connections. Each is made by a dialler with a signal of its own.
    const pool = new HttpsProxyAgent("http://unused.invalid", options);
    pool.protocol = server.protocol;
    pool.connect = async (request, target) => {
      const secure = { ...target, secureEndpoint: server.protocol === "https:" };
      const signal = (target as Abandonable).abandoned;
      if (proxy.protocol.startsWith("socks")) return dialSocks(proxy, { ...secure, signal });
      let code = 200;
      request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => (code = statusCode));
      const socket = await new HttpsProxyAgent(proxy.href, { signal }).connect(
        request,
        secure as typeof target,
      );
      // The library would pass the proxy's refusal on as if it were the server's.
      if (code !== 200) throw new Error(`the proxy ${proxy.host} answered ${code}`);
      return socket;
    };
    return pool;
  };
}

/** As with kubectl, it is the proxy that resolves the server's name. */
async function dialSocks(
  proxy: URL,
  {
    signal,
    ...target
  }: ConnectionOptions & { secureEndpoint: boolean; signal: AbortSignal | undefined },
): Promise<Socket> {
  const { SocksClient } = await import("socks");
  const address = { host: hostOf(proxy), port: Number(proxy.port) || 1080 };
  const socket = connectTcp({ ...address, signal, noDelay: true });
  await once(socket, "connect");
  const [userId, password] = [proxy.username, proxy.password].map(decodeURIComponent);
  await SocksClient.createConnection({
    existing_socket: socket,
    proxy: { ...address, type: 5, userId, password },
    command: "connect",
    destination: { host: target.host ?? "", port: target.port ?? 0 },
  }).catch((error: Error) => {
    // The library's error carries the proxy's password.
    throw new Error(error.message);
  });
  return target.secureEndpoint ? connectTls({ ...target, path: undefined, socket }) : socket;
}
