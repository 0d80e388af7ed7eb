import { randomBytes } from "node:crypto";
import { messageOf, type Logger } from "../base/index.ts";
import type { Sealer } from "../children/index.ts";
import { isApiError, type ApiClient } from "../client/index.ts";
import { ownClusterId } from "../cluster/index.ts";
import { Secret } from "../kinds/index.ts";
import type { Definition } from "./define.ts";
import { Gate } from "./gate.ts";
import { sealOf, vouchFor } from "./proof.ts";

/** The checker's way to strike at external calls. */
export interface ExternalTap {
  /** In place of the one in the cluster, which would differ from case to case. */
  readonly secret: Buffer;
  /** Gives the definition to use for one child. */
  wrap(
    definition: Definition,
    child: { owner: string; key: string; isKept: () => boolean },
  ): Definition;
}

interface Options {
  readonly client: ApiClient;
  /** The install's name and labels. */
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly logger: Logger;
  readonly tap: ExternalTap | undefined;
}

export function keySecretName(install: string): string {
  return `${install}-inventory-key`;
}

/** What all of an operator's controllers share for their children in other systems. It does nothing until one is used. */
export class ExternalHost implements Sealer {
  /** These two are set by `prepare`. */
  cluster = "";
  secret: Buffer | undefined;
  readonly tap: ExternalTap | undefined;
  readonly #options: Options;
  readonly #gates = new Map<string, Gate>();
  #prepared: Promise<void> | undefined;

  constructor(options: Options) {
    this.#options = options;
    this.tap = options.tap;
  }

  gateOf({ name, rateLimit }: Definition, now: number): Gate {
    const gate = this.#gates.get(name) ?? new Gate(rateLimit, now);
    this.#gates.set(name, gate);
    return gate;
  }

  prepare(): Promise<void> {
    this.#prepared ??= this.#prepare().catch((error: unknown) => {
      this.#prepared = undefined;
      throw error;
    });
    return this.#prepared;
  }

  readonly sealOf: Sealer["sealOf"] = (data) => this.secret && sealOf(data, this.secret);
  readonly vouchFor: Sealer["vouchFor"] = (stored) => vouchFor(stored, this.secret);

  async #prepare(): Promise<void> {
    const { client, logger } = this.#options;
    this.cluster = await ownClusterId(client);
    this.secret = await this.#loadSecret().catch((error: unknown) => {
      if (!isApiError(error, "Forbidden", "NotFound")) throw error;
      logger.warn(
        `Inventories are not sealed, so a restored owner may need a person to confirm its external children. ${messageOf(error)}`,
      );
      return undefined;
    });
  }

  async #loadSecret(): Promise<Buffer | undefined> {
    const { client, name, labels, tap } = this.#options;
    if (tap) return tap.secret;
    const key = { namespace: client.namespace, name: keySecretName(name) };
    const fresh = {
      metadata: { ...key, labels },
      immutable: true,
      data: { key: randomBytes(32).toString("base64") },
    };
    const stored =
      (await client.get(Secret, key)) ??
      (await client.create(Secret, fresh).catch((error: unknown) => {
        if (!isApiError(error, "AlreadyExists")) throw error;
        return client.get(Secret, key);
      }));
    return stored?.data?.key ? Buffer.from(stored.data.key, "base64") : undefined;
  }
}
