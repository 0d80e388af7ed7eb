import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import * as dependencies from "#dependencies";
import { logError, messageOf, type Logger } from "../../base/index.ts";
import type { Service } from "../service.ts";
import { DebugData } from "./data.ts";

const headers = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};
const types: Readonly<Record<string, string>> = {
  html: "text/html",
  js: "text/javascript",
  css: "text/css",
};

/** The page that shows objects and their runs. */
export function debugService({ port }: { readonly port: number }): Service {
  return {
    stage: "servers",
    create(host) {
      const data = new DebugData(host);
      const server = createServer((request, response) =>
        serve(request, { response, data, logger: host.logger }),
      );
      return {
        async start() {
          await once(server.listen(port, "127.0.0.1"), "listening").catch((cause: unknown) => {
            throw new Error(
              `Cannot serve the debug page: ${messageOf(cause)}. Choose another debug port`,
              { cause },
            );
          });
        },
        async stop() {
          data.stop();
          const closed = new Promise((resolve) => server.close(resolve));
          server.closeAllConnections();
          await closed;
        },
        inspect: () =>
          server.listening ? { ports: { debug: (server.address() as AddressInfo).port } } : {},
      };
    },
  };
}

function serve(
  request: IncomingMessage,
  { response, data, logger }: { response: ServerResponse; data: DebugData; logger: Logger },
): void {
  const send = (code: number, type: string, body: string): void =>
    void response
      .writeHead(code, { ...headers, "content-type": `${type}; charset=utf-8` })
      .end(body);
  // Another site can make its own name resolve to loopback, but cannot change the name that the browser sends.
  if (!/^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i.test(request.headers.host ?? ""))
    return send(403, "text/plain", "Open this page as localhost\n");
  if (request.method !== "GET") return send(405, "text/plain", "This page is read-only\n");

  const [, path = "", search] = /^\/([^?]*)\??(.*)$/.exec(request.url ?? "") ?? [];
  const {
    filter = "",
    controller = "",
    key = "",
    page = "0",
  } = Object.fromEntries(new URLSearchParams(search));
  try {
    if (path === "objects")
      return send(
        200,
        "application/json",
        JSON.stringify(data.objects({ filter, page: Number(page) || 0 })),
      );
    if (path === "object")
      return send(
        200,
        "application/json",
        JSON.stringify(data.object({ controller, key }) ?? null),
      );
    const [files, name] = [dependencies.debugPage(), path || "index.html"];
    if (!Object.hasOwn(files, name)) return send(404, "text/plain", "Not found\n");
    send(200, types[name.split(".").at(-1)!]!, files[name]!);
  } catch (err) {
    logError(logger, { err }, "The debug page failed");
    send(500, "text/plain", "The operator's log has the error\n");
  }
}
