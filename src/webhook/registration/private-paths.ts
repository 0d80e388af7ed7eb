import { randomBytes } from "node:crypto";
import { ignore, sleep, systemClock, TokenBucket, type Clock } from "../../base/index.ts";
import { isApiError, type Client } from "../../client/index.ts";
import { Deployment } from "../../kinds/index.ts";
import type { Kind, ObjectKey } from "../../resource/index.ts";
import type { AdmissionWebhook } from "../declarations.ts";
import type { Placement } from "../placement.ts";
import type { RegistrationAccess } from "./access.ts";
import {
  configurationKinds,
  foreignServiceOf,
  pathIn,
  withPath,
  type WebhookConfiguration,
} from "./objects.ts";
import {
  msUntilPrivate,
  plainPathOf,
  privatePathsAnnotation,
  rolloutOf,
  type Rollout,
} from "./path-policy.ts";

interface Options {
  readonly type: AdmissionWebhook["type"];
  /** The plain paths of the webhooks that may read. */
  readonly paths: readonly string[];
  readonly placement: Placement;
  readonly client: Client;
  readonly clock: Clock;
  readonly warn: (message: string) => void;
}

const pathManager = "keelson-private-paths";
/** An API server learns of a new path through a watch, and may have calls under way. */
const graceMs = 10_000;
const rotationMs = 3_600_000;
/** The API server quotes the path to the user whose call has failed, as calls do before a start. */
const afterExposureMs = 30_000;
/** Anybody can ask for a path that we do not know, and so make us read the configuration. */
const minReadGapMs = 100;
/** A replica learns of a path only while the configuration has it, and may be called at it later. */
const minLifeMs = 1_000;

/** Keeps the private paths of one webhook configuration, and knows which paths the API server calls. */
export class PrivatePaths {
  readonly #options: Options;
  readonly #kind: Kind<WebhookConfiguration>;
  readonly #access: RegistrationAccess;
  /** Against a tool that keeps putting the manifests' paths back. */
  readonly #repairs: TokenBucket;
  /** Until when each path counts as the API server's. It is `undefined` until the configuration has been read. */
  #accepted: Map<string, number> | undefined;
  #seen: { facts: string; since: number; wasPrivate: boolean } | undefined;
  #rotateAt: number;
  /** When we first saw the present private paths, on the system's clock. */
  #privateSince = -Infinity;
  #nextRead: Promise<void> | undefined;
  #lastRead: Promise<unknown> = Promise.resolve();

  constructor(options: Options) {
    const now = options.clock.now();
    this.#options = options;
    this.#kind = configurationKinds[options.type];
    this.#access = options.placement.access(options.client);
    this.#repairs = new TokenBucket({ burst: 10, refillMs: 300_000 }, now);
    this.#rotateAt = now + afterExposureMs;
  }

  /** The objects whose change calls for another `sync`. */
  get followed(): (ObjectKey & { kind: Kind })[] {
    const { placement } = this.#options;
    if (this.#access.pollMs !== undefined) return [];
    return [
      { kind: this.#kind, name: placement.configurationName },
      ...(placement.deployment ? [{ kind: Deployment, ...placement.deployment }] : []),
    ];
  }

  /** The paths for a configuration that this process is about to register itself. */
  toRegister(stored: WebhookConfiguration | undefined): (path: string) => string {
    const { placement } = this.#options;
    const isPrivate = placement.isLocal || stored === undefined || this.#hasPrivate(stored);
    const suffix = isPrivate ? newSuffix() : "";
    return (path) => (this.#options.paths.includes(path) ? path + suffix : path);
  }

  /** Whether the configuration has this path, or had it until just now. */
  async isCalled(path: string): Promise<boolean> {
    const { clock } = this.#options;
    const isAccepted = (): boolean =>
      this.#accepted ? (this.#accepted.get(path) ?? -1) > clock.now() : path === plainPathOf(path);
    if (isAccepted()) return true;
    // The API server may have seen a new path before we have. Only a read that starts now can tell.
    this.#nextRead ??= this.#lastRead.then(() => {
      this.#nextRead = undefined;
      const reading = this.#read().then(ignore, ignore);
      this.#lastRead = reading.then(() => sleep(minReadGapMs, { clock: systemClock }));
      return reading;
    });
    await this.#nextRead;
    return isAccepted();
  }

  /** A call has failed in a way that shows its path to the user. */
  noteExposure(): void {
    this.#rotateAt = Math.min(this.#rotateAt, this.#options.clock.now() + afterExposureMs);
  }

  /** Resolves to the delay after which it is to be called again. */
  async sync(): Promise<number | undefined> {
    const { clock, warn, placement } = this.#options;
    const stored = await this.#read();
    if (stored === undefined) return this.#access.pollMs;
    if (!placement.registersItself && foreignServiceOf(stored, placement)) return undefined;
    const waitMs = await this.#waitFor(stored);
    const now = clock.now();
    if (waitMs > 0) {
      await this.#write(stored, "");
      return waitMs === Infinity ? undefined : waitMs;
    }
    const hasPlain = this.#pathsIn(stored).some((path) => path === plainPathOf(path));
    if (hasPlain && !this.#repairs.take(now)) {
      warn(
        `Something keeps putting back the paths in ${this.#kind.kind} ${stored.metadata.name}, so for now any Pod can call those webhooks. Have the tool that syncs manifests ignore clientConfig.service.path`,
      );
      return this.#repairs.msUntilNext;
    }
    if (hasPlain || now >= this.#rotateAt) {
      await this.#write(stored, newSuffix());
      this.#rotateAt = now + rotationMs;
    } else await this.#disown(stored);
    this.#seen!.wasPrivate = !placement.registersItself;
    return this.#rotateAt - now;
  }

  async #waitFor(stored: WebhookConfiguration): Promise<number> {
    const { clock, placement, warn } = this.#options;
    const isAllowed =
      placement.registersItself || stored.metadata.annotations?.[privatePathsAnnotation] === "true";
    const rollout = isAllowed ? await this.#rollout() : "unknown";
    const mayBePrivate = isAllowed && rollout !== "earlier-release";
    if (!mayBePrivate)
      warn(
        "Any Pod can call the webhooks and learn what they read, as the manifests are of an earlier release. Apply the output of keelson manifests",
      );
    const facts = `${isAllowed} ${rollout}`;
    const wasPrivate = mayBePrivate && (this.#seen?.wasPrivate || this.#hasPrivate(stored));
    const since = this.#seen?.facts === facts ? this.#seen.since : clock.now();
    this.#seen = { facts, since, wasPrivate };
    const unchangedForMs = clock.now() - since;
    return msUntilPrivate({
      isAllowed,
      rollout,
      isNew: !this.#isCallable(stored),
      wasPrivate,
      unchangedForMs,
    });
  }

  async #rollout(): Promise<Rollout> {
    const { client, placement } = this.#options;
    if (placement.deployment === undefined) return "unknown";
    return client.get(Deployment, placement.deployment).then(rolloutOf, (error: unknown) => {
      // A rollback takes this permission away first.
      if (isApiError(error, "Forbidden")) return "earlier-release";
      throw error;
    });
  }

  /** Without our CA, the API server can have called no replica. */
  #isCallable({ webhooks = [] }: WebhookConfiguration): boolean {
    const { files } = this.#options.placement;
    return files !== undefined || webhooks.some(({ clientConfig }) => clientConfig.caBundle);
  }

  #pathsIn({ webhooks = [] }: WebhookConfiguration): string[] {
    const all = webhooks.map(({ clientConfig }) => pathIn(clientConfig));
    return all.filter((path) => this.#options.paths.includes(plainPathOf(path)));
  }

  #hasPrivate(stored: WebhookConfiguration): boolean {
    return this.#pathsIn(stored).some((path) => path !== plainPathOf(path));
  }

  async #read(): Promise<WebhookConfiguration | undefined> {
    const stored = await this.#access.find(this.#kind, this.#options.placement.configurationName);
    this.note(stored);
    return stored;
  }

  /** Takes in the configuration as it has just been read or written. */
  note(stored: WebhookConfiguration | undefined): void {
    const { clock, placement } = this.#options;
    const now = clock.now();
    // Under another name than we were told, a configuration can only have the plain paths.
    if (stored === undefined && !placement.registersItself && this.#accepted === undefined) return;
    const isCallable = stored !== undefined && this.#isCallable(stored);
    const current = (stored ? this.#pathsIn(stored) : []).filter(
      (path) => isCallable || path !== plainPathOf(path),
    );
    if (current.some((path) => path !== plainPathOf(path) && !this.#accepted?.has(path))) {
      this.#privateSince = systemClock.now();
      // Another replica has made the rotation that was due here too.
      if (now >= this.#rotateAt) this.#rotateAt = now + rotationMs;
    }
    const earlier = [...(this.#accepted ?? [])]
      .filter(([, until]) => until > now)
      .map(([path, until]) => [path, Math.min(until, now + graceMs)] as const);
    this.#accepted = new Map([...earlier, ...current.map((path) => [path, Infinity] as const)]);
  }

  async #write(stored: WebhookConfiguration, suffix: string): Promise<void> {
    const { paths } = this.#options;
    if (this.#pathsIn(stored).every((path) => path === plainPathOf(path) + suffix)) return;
    const leftMs = this.#privateSince + minLifeMs - systemClock.now();
    if (leftMs > 0 && this.#hasPrivate(stored)) await sleep(leftMs, { clock: systemClock });
    const webhooks = stored.webhooks?.map((entry) => {
      const plain = plainPathOf(pathIn(entry.clientConfig));
      if (!paths.includes(plain)) return entry;
      return { ...entry, clientConfig: withPath(entry.clientConfig, plain + suffix) };
    });
    const patched = await this.#access.change(this.#kind, {
      stored,
      operations: [{ op: "replace", path: "/webhooks", value: webhooks }],
      fieldManager: pathManager,
    });
    this.note(patched);
    await this.#disown(patched);
  }

  /** If we owned the paths, the next server-side apply of the manifests would get a conflict. */
  #disown(stored: WebhookConfiguration): Promise<void> {
    return this.#access.disown(this.#kind, { stored, manager: pathManager });
  }
}

function newSuffix(): string {
  return `/${randomBytes(16).toString("hex")}`;
}
