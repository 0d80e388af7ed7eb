import { hash } from "node:crypto";
import {
  backoffDelay,
  ignore,
  LogLimiter,
  messageOf,
  retry,
  sleep,
  type Clock,
  type Logger,
} from "../../base/index.ts";
import { isApiError, isTransient, type Client } from "../../client/index.ts";
import { SelfSubjectAccessReview, SelfSubjectReview } from "../../kinds/index.ts";
import { inBackground } from "../../lifecycle/index.ts";
import { toYaml } from "../../yaml/index.ts";
import type { OperatorService } from "../service.ts";
import { grantsOf, type Grant } from "./grants.ts";
import { rbacObjects, subjectOf } from "./objects.ts";

interface Options {
  readonly name: string;
  readonly client: Client;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

const whileMissing = { initialMs: 500, maxMs: 10_000, jitter: 0.2 };
const recheckMs = 5 * 60_000;
const stillMissing = new Error("A permission is missing");

/** Checks what all the services need, and declares what the user's own code does. */
export function permissionService(all: () => readonly OperatorService[]): OperatorService {
  return {
    stage: "servers",
    permissions: ({ options: { permissions = [], namespaces } }) =>
      permissions.map((each) => ({ ...each, namespaces: each.namespaces ?? namespaces })),
    create(host) {
      const { options, client, logger } = host;
      const grants = grantsOf(all(), { options, namespace: client.namespace });
      let check: PermissionCheck | undefined;
      const missing = (): string[] | undefined => check?.missing?.map(describeGrant);
      const problem = (): string | undefined =>
        missing()
          ?.map((each) => `may not ${each}`)
          .join("; ") ?? "not checked yet";
      return {
        ...inBackground(host, (signal) => {
          for (const warning of warningsOf(all())) logger.warn(warning);
          check = new PermissionCheck(grants, { ...host, name: options.name, signal });
          return check.run();
        }),
        checks: (probe) =>
          probe === "readiness" ? [{ name: "permissions", problem: problem() || undefined }] : [],
        inspect: () => ({ missingPermissions: missing() ?? [] }),
      };
    },
  };
}

export function warningsOf(services: readonly OperatorService[]): string[] {
  return [...new Set(services.flatMap(({ warnings = [] }) => warnings))];
}

function describeGrant({ verb, resource, group, name, namespace }: Grant): string {
  const what = resource.replace(/^[^/]+/, (plural) => (group ? `${plural}.${group}` : plural));
  return `${verb} ${what}${name ? ` "${name}"` : ""} ${namespace ? `in namespace ${namespace}` : "cluster-wide"}`;
}

/** Asks the server about each permission, and goes on asking, since RBAC changes under us. */
class PermissionCheck {
  /** `undefined` until the first check has ended. */
  missing: readonly Grant[] | undefined;
  readonly #grants: readonly Grant[];
  readonly #options: Options;
  #fullCheckAt = -Infinity;

  constructor(grants: readonly Grant[], options: Options) {
    this.#grants = grants;
    this.#options = options;
  }

  async run(): Promise<void> {
    const { signal, clock, logger } = this.#options;
    const limiter = new LogLimiter(clock);
    const untilGranted = async (): Promise<void> => {
      await this.#check();
      if (this.missing?.length) throw stillMissing;
    };
    const delayAfter = (error: unknown, failures: number): number => {
      // A cluster that forbids the question must not cost readiness. An outage is reported by the caches.
      if (isApiError(error, "Forbidden") && this.missing === undefined) {
        logger.warn(`Permissions cannot be checked. ${messageOf(error)}`);
        this.missing = [];
      } else if (error !== stillMissing && !isTransient(error) && limiter.allow("check")) {
        logger.warn(`The check of permissions will be retried. ${messageOf(error)}`);
      }
      return backoffDelay(failures, whileMissing);
    };
    while (!signal.aborted) {
      await retry(untilGranted, { clock, signal, delayAfter });
      await sleep(recheckMs, { clock, signal });
    }
  }

  async #check(): Promise<void> {
    const before = this.missing ?? [];
    const now = this.#options.clock.now();
    const isFull = before.length === 0 || now - this.#fullCheckAt >= recheckMs;
    const asked = isFull ? this.#grants : before;
    const missing: Grant[] = [];
    // Each review in flight needs a connection, whose handshake costs as much as many reviews do.
    const reviewsAtATime = Math.min(8, Math.ceil(asked.length / 16));
    for (let start = 0; start < asked.length; start += reviewsAtATime) {
      const batch = asked.slice(start, start + reviewsAtATime);
      const areAllowed = await Promise.all(batch.map((grant) => this.#isAllowed(grant)));
      missing.push(...batch.filter((_, index) => !areAllowed[index]));
    }
    if (isFull) this.#fullCheckAt = now;
    if (missing.map(describeGrant).join() !== before.map(describeGrant).join())
      await this.#report(missing);
    this.missing = missing;
  }

  async #isAllowed({ resource: path, ...rest }: Grant): Promise<boolean> {
    const { client, signal } = this.#options;
    const [resource, subresource] = path.split("/");
    const spec = { resourceAttributes: { ...rest, resource, subresource } };
    const { status } = await client.create(SelfSubjectAccessReview, { spec }, { signal });
    return status?.allowed ?? false;
  }

  /** The whole message is YAML that can be applied. */
  async #report(missing: readonly Grant[]): Promise<void> {
    const { client, signal, logger, name } = this.#options;
    if (missing.length === 0) return logger.info("All permissions are granted now");
    const review = await client.create(SelfSubjectReview, {}, { signal }).catch(ignore);
    const subject = subjectOf(review?.status?.userInfo?.username ?? "the-operator's-user");
    const lines = missing.map(describeGrant);
    // Named after its rules, so that applying it never replaces a role that is in use.
    const objects = rbacObjects(missing, {
      name: `${name}-${hash("sha256", lines.join()).slice(0, 6)}`,
      subject,
    });
    const heading = [
      "The operator is not ready, as it may not:",
      ...lines.map((line) => `  ${line}`),
      "Apply this to allow it:",
    ];
    logger.error(
      `${heading.map((line) => `# ${line}\n`).join("")}${objects.map(toYaml).join("---\n")}`,
    );
  }
}
