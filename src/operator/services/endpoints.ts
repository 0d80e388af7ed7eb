import { loadPageCode } from "../../diagnostics/index.ts";
import type { HealthCheck, PageRequest, PageResponse } from "../../lifecycle/index.ts";
import { PageServer } from "../page-server.ts";
import type { OperatorService, ServiceHost } from "../service.ts";

const probes = {
  "/healthz": "liveness",
  "/readyz": "readiness",
  "/readyz/webhooks": "routing",
} as const;

/** Opens the plain HTTP ports. They serve health, metrics, and the pages that other services add. */
export const endpointsService: OperatorService = {
  stage: "servers",
  create(host) {
    const { options, pages, registry, checks, untilStop } = host;
    for (const [path, probe] of Object.entries(probes)) {
      const respond = (request: PageRequest): PageResponse => checkPage(checks(probe), request);
      untilStop(pages.add({ port: "health", path, respond }));
    }
    if (registry !== undefined) {
      const headers = { "content-type": registry.contentType };
      const respond = async (): Promise<PageResponse> => ({
        body: await registry.metrics(),
        headers,
      });
      untilStop(pages.add({ port: "metrics", path: "/metrics", respond }));
    }
    const server = new PageServer(host);
    return {
      async start() {
        const { health, metrics, debug } = options;
        if (health !== undefined) await server.listen("health", health);
        if (metrics?.port !== undefined)
          await server.listen("metrics", { ...metrics, port: metrics.port });
        if (debug === undefined) return;
        await addDebugPages(host);
        await server.listen("debug", { ...debug, host: "127.0.0.1" });
      },
      stop: () => server.close(),
      inspect: () => ({ ports: server.ports }),
    };
  },
};

/** In the API server's own format. Failed checks are always named. */
function checkPage(checks: readonly HealthCheck[], { query }: PageRequest): PageResponse {
  const isOk = checks.every(({ problem }) => problem === undefined);
  const lines = checks
    .filter(({ problem }) => problem !== undefined || query.has("verbose"))
    .map(({ name, problem }) =>
      problem === undefined ? `[+]${name} ok\n` : `[-]${name} failed: ${problem}\n`,
    );
  return { code: isOk ? 200 : 503, body: `${lines.join("")}${isOk ? "ok" : "failed"}\n` };
}

/** The page that shows what is wrong with which object. */
async function addDebugPages(host: ServiceHost): Promise<void> {
  const { debugPages, PageReporter } = await loadPageCode();
  const reporter = new PageReporter({ ...host, name: host.options.name });
  const pages = debugPages(async (query) => ({ state: await reporter.report(query) }));
  for (const page of pages) host.untilStop(host.pages.add(page));
}
