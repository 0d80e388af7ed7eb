import { readFile } from "node:fs/promises";
import {
  decodeText,
  deferred,
  isSameData,
  LogLimiter,
  messageOf,
  onAbort,
  sharedAbortController,
  sleep,
  systemClock,
  TokenBucket,
  unlessAborted,
  type Clock,
  type Logger,
  type Metrics,
  type MetricSpec,
} from "../../base/index.ts";
import type { UsedView } from "../../cache/index.ts";
import type { ApiClient } from "../../client/index.ts";
import { maintain, type Cluster } from "../../cluster/index.ts";
import { Secret } from "../../kinds/index.ts";
import type { Registry } from "../../lifecycle/index.ts";
import type { LiveSource } from "../../reads/index.ts";
import { Flow } from "../../transport/index.ts";
import { expiryOf } from "../certificates/rotation.ts";
import {
  readCertificateFiles,
  SecretCertificates,
  throwawayCertificate,
  type CertificateSource,
  type Current,
} from "../certificates/sources.ts";
import type { AdmissionWebhook, OperatorNamespaces, Webhooks } from "../declarations.ts";
import type { Placement } from "../placement.ts";
import { selectsNoNamespace, serviceAddress, type Address } from "../registration/objects.ts";
import { Registrar, RegistrationError } from "../registration/registrar.ts";
import { WebhookCaches } from "./caches.ts";
import { Callers } from "./callers.ts";
import { admissionRoute, conversionRoute, type RouteHost } from "./routes.ts";
import { WebhookServer, type Route } from "./server.ts";

export interface WebhookHost {
  readonly placement: Placement;
  readonly around: OperatorNamespaces;
  readonly cluster: Cluster;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly metrics: Metrics;
  readonly caches: Registry<UsedView>;
  /** Fires when the start is to be called off. */
  readonly stopping: AbortSignal;
}

const expiry: MetricSpec = {
  name: "keelson_webhook_certificate_expiry_timestamp_seconds",
  help: "When the webhooks' serving certificate expires.",
  type: "gauge",
  labels: ["service"],
};
const filePollMs = 1_000;
/** A timer may not count the time for which a machine was suspended. */
const maxWaitMs = 3_600_000;

/** A webhook server at work, with its caches, its certificate and its registrations. */
export class WebhookRuntime {
  /** By their sources, which the entries of one validator share. */
  readonly #caches = new Map<AdmissionWebhook["sources"], WebhookCaches>();
  port: number | undefined;
  readonly #webhooks: Webhooks;
  readonly #host: WebhookHost;
  readonly #ending = sharedAbortController();
  readonly #registered = deferred();
  readonly #background: Promise<void>[] = [];
  /** Two writers of `caBundle` would otherwise answer each other without pause. */
  readonly #repairs: TokenBucket;
  #server: WebhookServer | undefined;
  #registrar: Registrar | undefined;
  #served: Current | undefined;
  #isRegistered = false;
  /** The bundle that every registration was last seen to have, and since when. */
  #trusted: { bundle: string | undefined; since: number } | undefined;

  constructor(webhooks: Webhooks, host: WebhookHost) {
    this.#webhooks = webhooks;
    this.#host = host;
    this.#repairs = new TokenBucket({ burst: 20, refillMs: 10_000 }, host.clock.now());
    const { namespaces } = host.around;
    for (const { path, sources } of webhooks.admission) {
      if (!this.#caches.has(sources))
        this.#caches.set(sources, new WebhookCaches(sources, { ...host, path, namespaces }));
    }
  }

  /** Why the API server's calls would fail, if they would. */
  get problem(): string | undefined {
    if (this.#served === undefined) return "it has no certificate yet";
    return this.#isRegistered ? undefined : "its registration is not up to date yet";
  }

  /** Resolves when calls are answered, and the API server knows where. Nothing may be listed before that. */
  async start(): Promise<void> {
    const { placement, around, cluster, logger, metrics, stopping } = this.#host;
    const { signal } = this.#ending;
    if (placement.isLocal) checkLoopback(cluster.connection.config.server);
    const client = this.#host.client.with({ signal });
    const source = await this.#certificateSource(client);
    const limiter = new LogLimiter(this.#host.clock);
    const warn = (message: string): void => limiter.allow(message) && logger.warn(message);
    const callers = new Callers(this.#webhooks, { ...this.#host, client, signal, warn });
    this.#server = new WebhookServer({
      routes: this.#routes(),
      callers,
      metrics,
      logger,
      clientCa: (await Promise.all(placement.clientCas.map(readClientCa))).join("\n") || undefined,
    });
    this.port = await this.#server.listen(placement);
    onAbort(
      signal,
      metrics.collect(expiry, () =>
        this.#served
          ? [[{ service: placement.service.name }, expiryOf(this.#served.cert) / 1_000]]
          : [],
      ),
    );

    for (const each of this.#webhooks.admission) {
      if (selectsNoNamespace(each.entry(around)))
        warn(
          `The webhook ${each.name} is never called, as it leaves out the only namespaces of the operator. To admit objects there, name them in the webhook's own option namespaces`,
        );
    }
    const address: Address = placement.isLocal
      ? (path) => ({ url: `https://127.0.0.1:${this.port}${path}` })
      : serviceAddress(placement);
    const registrar = new Registrar({
      webhooks: this.#webhooks,
      placement,
      around,
      address,
      client,
      privatePaths: callers.byType,
      warn,
    });
    this.#registrar = registrar;
    await unlessAborted(callers.prepare(), stopping);
    const secret =
      source instanceof SecretCertificates
        ? [{ kind: Secret, namespace: placement.service.namespace, name: placement.secretName }]
        : [];
    const maintenance = maintain({
      ...this.#host,
      signal,
      what: "The maintenance of the webhooks' certificate and registration",
      followed: [...registrar.followed, ...secret],
      maxBackoffMs: 10_000,
      work: () => this.#sync(registrar, source),
    });
    this.#background.push(maintenance.done);
    if (placement.files)
      this.#background.push(
        this.#followFiles(source, { warn, onChange: () => maintenance.again() }),
      );

    await unlessAborted(this.#registered.promise, stopping);
    if (stopping.aborted) return;
    this.#background.push(callers.maintain());
    for (const { sources } of this.#caches.values()) sources.start();
  }

  async stop(): Promise<void> {
    const { client, placement, logger } = this.#host;
    this.#ending.abort(new Error("The operator has stopped"));
    await Promise.all(this.#background);
    if (placement.isLocal) {
      await this.#registrar
        ?.withdraw(client.with({ signal: AbortSignal.timeout(5_000) }))
        .catch((error: unknown) => {
          logger.warn(
            `The webhook configuration ${placement.configurationName} is left behind, and will fail requests until it is deleted. ${messageOf(error)}`,
          );
        });
    }
    await this.#server?.close();
    for (const { sources } of this.#caches.values()) sources.stop();
  }

  get sources(): LiveSource[] {
    return [...this.#caches.values()].flatMap(({ sources }) => sources.all);
  }

  #routes(): Map<string, Route> {
    const { clock, cluster } = this.#host;
    const hostOf = (path: string, caches?: WebhookCaches): RouteHost => ({
      clock,
      logger: this.#host.logger.child({ webhook: path }),
      client: this.#host.client.with({ flow: new Flow(), writes: cluster.informers }),
      sources: caches?.sources,
      synced: async (aborting) => caches?.synced(aborting),
    });
    return new Map([
      ...this.#webhooks.admission.map((each) => {
        const host = hostOf(each.path, this.#caches.get(each.sources));
        return [each.path, admissionRoute(each, host)] as const;
      }),
      ...this.#webhooks.conversion.map(
        (each) => [each.path, conversionRoute(each, hostOf(each.path))] as const,
      ),
    ]);
  }

  async #certificateSource(client: ApiClient): Promise<CertificateSource> {
    const { placement, clock } = this.#host;
    const { files, isLocal, registersItself: withCa } = placement;
    if (files === undefined)
      return isLocal
        ? throwawayCertificate()
        : new SecretCertificates(placement, { client, clock });
    const source = { current: () => readCertificateFiles(files, { withCa }) };
    // Files that are wrong at the start are a mistake to report at once.
    await source.current();
    return source;
  }

  #serve(current: Current): void {
    if (current.cert !== this.#served?.cert) this.#server?.useCertificate(current);
    this.#served = current;
  }

  async #sync(registrar: Registrar, source: CertificateSource): Promise<number> {
    const { clock, placement } = this.#host;
    try {
      // Read before the certificates are, so that a write on their condition never puts an older bundle back.
      const registered = await registrar.read();
      for (const { path, stored } of registered.crds)
        this.#webhooks.conversion.find((each) => each.path === path)?.noteInstalled?.(stored);
      const isTrusted =
        this.#trusted !== undefined && registrar.hasBundle(registered, this.#trusted.bundle);
      const current = await source.current(isTrusted ? clock.now() - this.#trusted!.since : 0);
      const bundle = current.bundle && Buffer.from(current.bundle).toString("base64");
      if (this.#served === undefined || placement.files) this.#serve(current);
      const wasOverwritten =
        this.#trusted !== undefined && !isTrusted && bundle === this.#trusted.bundle;
      if (wasOverwritten && !this.#repairs.take(clock.now()))
        throw new Error(
          "Something else keeps overwriting caBundle, such as cert-manager or a tool that syncs manifests. Let only one of them set it",
        );
      await registrar.write(registered, bundle);
      this.#serve(current);
      if (!isTrusted || bundle !== this.#trusted?.bundle)
        this.#trusted = { bundle, since: clock.now() };
      this.#isRegistered = true;
      this.#registered.resolve();
      return Math.min(current.againAfterMs, registrar.msUntilNextLook(registered) ?? maxWaitMs);
    } catch (error) {
      if (error instanceof RegistrationError) this.#registered.reject(error);
      throw error;
    }
  }

  /** A mounted Secret is replaced by swapping a link, which a watch of the files would miss. */
  async #followFiles(
    source: CertificateSource,
    { warn, onChange }: { warn: (message: string) => void; onChange: () => void },
  ): Promise<void> {
    const { signal } = this.#ending;
    for (
      await sleep(filePollMs, { clock: systemClock, signal });
      !signal.aborted;
      await sleep(filePollMs, { clock: systemClock, signal })
    ) {
      const current = await source
        .current(0)
        .catch((error: unknown) => warn(`${messageOf(error)}. The last good one stays in use`));
      if (!current || isSameData(current, this.#served)) continue;
      this.#serve(current);
      onChange();
    }
  }
}

function checkLoopback({ hostname }: URL): void {
  if (/^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname)) return;
  throw new TypeError(
    `webhooks.local needs an API server on loopback, and this one is at ${hostname}. It could not reach this process`,
  );
}

async function readClientCa(clientCa: string): Promise<string> {
  try {
    const pem = clientCa.includes("-----BEGIN") ? clientCa : decodeText(await readFile(clientCa));
    expiryOf(pem);
    return pem;
  } catch (cause) {
    throw new Error(
      `webhooks.clientCa must be a certificate as PEM text, or the path of one: ${messageOf(cause)}`,
      { cause },
    );
  }
}
