import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { logError, messageOf, type Logger } from "../base/index.ts";
import type { Page, PageResponse, Registry } from "../lifecycle/index.ts";

type Purpose = Page["port"];

interface Options {
  readonly pages: Registry<Page>;
  readonly logger: Logger;
}

interface Listener {
  readonly server: Server;
  readonly purposes: Purpose[];
}

/** Serves the registered pages over plain HTTP. Health and metrics may share a port. */
export class PageServer {
  readonly #options: Options;
  readonly #listeners = new Map<string, Listener>();

  constructor(options: Options) {
    this.#options = options;
  }

  get ports(): Partial<Record<Purpose, number>> {
    const entries = [...this.#listeners.values()].flatMap(({ server, purposes }) =>
      purposes.map((purpose) => [purpose, (server.address() as AddressInfo | null)?.port]),
    );
    return Object.fromEntries(entries) as Partial<Record<Purpose, number>>;
  }

  async listen(
    purpose: Purpose,
    { port, host }: { port: number; host?: string | undefined },
  ): Promise<void> {
    // The debug page shows objects, so it never joins a port that was meant for probes or scrapes.
    const id = purpose === "debug" ? purpose : `${host ?? ""}:${port}`;
    const shared = this.#listeners.get(id);
    if (shared !== undefined) return void shared.purposes.push(purpose);

    const purposes = [purpose];
    const server = createServer((request, response) => {
      void this.#respond(request, purposes).then(({ code = 200, headers, body }) =>
        response
          .writeHead(code, { "content-type": "text/plain; charset=utf-8", ...headers })
          .end(body),
      );
    });
    await once(server.listen({ port, host }), "listening").catch((cause: unknown) => {
      const what = purpose === "debug" ? "the debug page" : purpose;
      const message = `Cannot serve ${what}: ${messageOf(cause)}. Choose another ${purpose} port`;
      throw new Error(message, { cause });
    });
    this.#listeners.set(id, { server, purposes });
  }

  async close(): Promise<void> {
    for (const { server } of this.#listeners.values()) {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    }
  }

  async #respond(request: IncomingMessage, purposes: readonly Purpose[]): Promise<PageResponse> {
    const { pages, logger } = this.#options;
    const [, path = "", search] = /^([^?]*)\??(.*)$/s.exec(request.url ?? "") ?? [];
    const served = pages.all().filter(({ port }) => purposes.includes(port));
    const page = served.find((each) => each.path === path);
    if (page === undefined) {
      const paths = served.map((each) => each.path).join(", ");
      return { code: 404, body: `Not found. This port serves: ${paths}\n` };
    }
    try {
      const { method, headers } = request;
      return await page.respond({ method, host: headers.host, query: new URLSearchParams(search) });
    } catch (err) {
      logError(logger, { err }, `Serving ${path} failed`);
      return { code: 500, body: "This page has failed. The operator's log has the error\n" };
    }
  }
}
