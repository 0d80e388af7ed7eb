import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { logError, messageOf, type Logger } from "../../base/index.ts";
import type { Check, Service, ServiceHost } from "../service.ts";

interface Page {
  readonly code: number;
  readonly body: string;
  readonly contentType?: string;
}

export type Routes = Map<string, (query: URLSearchParams) => Page | Promise<Page>>;

export const endpointsService: Service = {
  stage: "servers",
  create(host) {
    const endpoints = new Endpoints(host.logger);
    return {
      start: () => endpoints.open(host),
      stop: () => endpoints.close(),
      inspect: () => ({ ports: { ...endpoints.ports } }),
    };
  },
};

/** The operator's HTTP servers. Health and metrics may share a port. */
class Endpoints {
  readonly ports: { health?: number; metrics?: number } = {};
  readonly #servers = new Map<string, { server: Server; routes: Routes }>();

  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  async open({
    options: { health, metrics },
    registry,
    checks,
    pages,
  }: ServiceHost): Promise<void> {
    if (health !== undefined) {
      const routes = await this.#listen("health", health);
      routes.set("/healthz", (query) => checkPage(checks("liveness"), query));
      routes.set("/readyz", (query) => checkPage(checks("readiness"), query));
      routes.set("/readyz/webhooks", (query) => checkPage(checks("routing"), query));
    }
    if (metrics?.port !== undefined && registry !== undefined) {
      const routes = await this.#listen("metrics", { ...metrics, port: metrics.port });
      for (const [path, page] of pages) routes.set(path, page);
      routes.set("/metrics", async () => ({
        code: 200,
        body: await registry.metrics(),
        contentType: registry.contentType,
      }));
    }
  }

  async close(): Promise<void> {
    for (const { server } of this.#servers.values()) {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    }
  }

  async #listen(
    purpose: "health" | "metrics",
    { port, host }: { port: number; host?: string | undefined },
  ): Promise<Routes> {
    const address = `${host ?? ""}:${port}`;
    let listening = this.#servers.get(address);
    if (listening === undefined) {
      const routes: Routes = new Map();
      const server = createServer(
        (request, response) => void serve(routes, { request, response, logger: this.#logger }),
      );
      await once(server.listen({ port, host }), "listening").catch((cause: unknown) => {
        throw new Error(
          `Cannot serve ${purpose}: ${messageOf(cause)}. Choose another ${purpose} port`,
          { cause },
        );
      });
      this.#servers.set(address, (listening = { server, routes }));
    }
    this.ports[purpose] = (listening.server.address() as AddressInfo).port;
    return listening.routes;
  }
}

async function serve(
  routes: Routes,
  {
    request,
    response,
    logger,
  }: { request: IncomingMessage; response: ServerResponse; logger: Logger },
): Promise<void> {
  const [path = "", query] = (request.url ?? "").split("?");
  let page: Page = {
    code: 404,
    body: `Not found. This port serves: ${[...routes.keys()].join(", ")}\n`,
  };
  try {
    page = (await routes.get(path)?.(new URLSearchParams(query))) ?? page;
  } catch (err) {
    logError(logger, { err }, `Serving ${path} failed`);
    page = { code: 500, body: "A collector of the registry failed. The log has its error\n" };
  }
  response
    .writeHead(page.code, { "content-type": page.contentType ?? "text/plain; charset=utf-8" })
    .end(page.body);
}

/** In the API server's own format. Failed checks are always named. */
function checkPage(checks: readonly Check[], query: URLSearchParams): Page {
  const isOk = checks.every(({ problem }) => problem === undefined);
  const lines = checks
    .filter(({ problem }) => problem !== undefined || query.has("verbose"))
    .map(({ name, problem }) =>
      problem === undefined ? `[+]${name} ok\n` : `[-]${name} failed: ${problem}\n`,
    );
  return { code: isOk ? 200 : 503, body: `${lines.join("")}${isOk ? "ok" : "failed"}\n` };
}
