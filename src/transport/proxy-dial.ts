import { EventEmitter, once } from "node:events";
import type { ClientRequest } from "node:http";
import { connect as connectTcp } from "node:net";
import { connect as connectTls } from "node:tls";
import * as dependencies from "#dependencies";
import { hostOf } from "../config/index.ts";
import type { Dial } from "./dial.ts";

/** Reaches the server through an HTTP or SOCKS proxy. */
export async function loadProxyDial(proxy: URL): Promise<Dial> {
  return proxy.protocol.startsWith("socks") ? socksDial(proxy) : loadHttpDial(proxy);
}

async function loadHttpDial(proxy: URL): Promise<Dial> {
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  return async ({ host, port, security }, { abandoned: signal }) => {
    // The library expects a request, but uses it only to emit and hear these two events.
    const request = new EventEmitter() as ClientRequest;
    let code = 200;
    request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => (code = statusCode));
    const dialler = new HttpsProxyAgent(proxy.href, { signal });
    const socket = await dialler.connect(
      request,
      security
        ? { ...security, host, port, secureEndpoint: true }
        : { host, port, secureEndpoint: false },
    );
    // The library would pass the proxy's error response on as if it were the server's.
    if (code !== 200) throw new Error(`the proxy ${proxy.host} answered ${code}`);
    request.emit("socket", socket);
    return socket;
  };
}

/** As with kubectl, it is the proxy that resolves the server's name. */
function socksDial(proxy: URL): Dial {
  const { SocksClient } = dependencies.socks();
  const address = { host: hostOf(proxy), port: Number(proxy.port) || 1080 };
  return async ({ host, port, security }, { abandoned: signal }) => {
    const [userId, password] = [proxy.username, proxy.password].map(decodeURIComponent);
    const socket = connectTcp({ ...address, signal, noDelay: true });
    await once(socket, "connect");
    await SocksClient.createConnection({
      existing_socket: socket,
      proxy: { ...address, type: 5, userId, password },
      command: "connect",
      destination: { host, port },
    }).catch((error: Error) => {
      // The library's error carries the proxy's password.
      throw new Error(error.message);
    });
    return security ? connectTls({ ...security, host, socket }) : socket;
  };
}
