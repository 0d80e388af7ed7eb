import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { decodeText, ignore, messageOf, type Clock } from "../../base/index.ts";
import { isApiError, mayBeDenial, type ApiClient } from "../../client/index.ts";
import { Secret } from "../../kinds/index.ts";
import type { ObjectKey } from "../../resource/index.ts";
import type { CertificateFiles, Placement } from "../placement.ts";
import { issue, type Issued } from "./issue.ts";
import {
  bundleOf,
  fromSecretData,
  lifetimeMs,
  nextRotationStep,
  toSecretData,
  type Certificates,
} from "./rotation.ts";

/** What to serve and to have trusted. */
export interface Current {
  readonly cert: string;
  readonly key: string;
  /** `undefined` if the registrations' `caBundle` is somebody else's to keep. */
  readonly bundle: string | undefined;
  /** When to ask again. */
  readonly againAfterMs: number;
}

export interface CertificateSource {
  /** `trustedForMs` is how long every registration has had the bundle that this last gave. */
  current(trustedForMs: number): Promise<Current>;
}

export async function readCertificateFiles(
  files: CertificateFiles,
  { withCa }: { withCa: boolean },
): Promise<Current> {
  try {
    const read = async (path: string): Promise<string> => decodeText(await readFile(path));
    const [cert, key, bundle] = await Promise.all([
      read(files.cert),
      read(files.key),
      withCa ? read(files.ca) : undefined,
    ]);
    // While the two files are being replaced, they may not belong together.
    if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)))
      throw new Error("the key is not this certificate's");
    return { cert, key, bundle, againAfterMs: Infinity };
  } catch (cause) {
    throw new Error(
      `The webhooks' certificate ${files.cert} and its key cannot be used: ${messageOf(cause)}`,
      { cause },
    );
  }
}

/** For a local server, which is the only replica and does not live for a year. */
export function throwawayCertificate(): CertificateSource {
  let issuing: Promise<Issued> | undefined;
  return {
    async current() {
      const issued = await (issuing ??= issue(["127.0.0.1"], {
        expiresAt: Date.now() + lifetimeMs,
      }));
      return { ...issued, bundle: issued.ca, againAfterMs: Infinity };
    },
  };
}

const tlsType = "kubernetes.io/tls";

/** The certificates that all replicas share through a Secret. */
export class SecretCertificates implements CertificateSource {
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #placement: Placement;
  #known: Certificates | undefined;

  constructor(placement: Placement, { client, clock }: { client: ApiClient; clock: Clock }) {
    this.#placement = placement;
    this.#client = client;
    this.#clock = clock;
  }

  /** Rejects with a conflict if another replica has just taken the same step. */
  async current(trustedForMs: number): Promise<Current> {
    const { service, secretName: name, labels } = this.#placement;
    const key = { namespace: service.namespace, name };
    const secret = await this.#client.get(Secret, key);
    const stored = fromSecretData(secret?.data);
    const hostname = `${service.name}.${service.namespace}.svc`;
    const wallTime = this.#clock.wallTime();
    const issueNew = (): Promise<Issued> =>
      issue([hostname, `${hostname}.cluster.local`, "localhost", "127.0.0.1"], {
        expiresAt: wallTime + lifetimeMs,
      });
    const isKnown = stored && this.#known && bundleOf(stored) === bundleOf(this.#known);
    const step = nextRotationStep(stored ?? this.#known, {
      wallTime,
      hostname,
      unchangedForMs: isKnown ? trustedForMs : 0,
    });

    let wanted: Certificates;
    if (step.type === "replace")
      wanted = { serving: await issueNew(), previousCa: stored?.serving.ca };
    // A Secret that was deleted or garbled is put back, so that no call fails, and then rotated.
    else if (step.type === "announce" || stored === undefined)
      wanted = { ...(stored ?? this.#known!), next: await issueNew() };
    else if (step.type === "switch")
      wanted = { serving: stored.next!, previousCa: stored.serving.ca };
    else wanted = step.type === "retire" ? { serving: stored.serving } : stored;

    if (wanted !== stored) {
      const data = toSecretData(wanted);
      const metadata = {
        ...key,
        ...secret?.metadata,
        labels: { ...secret?.metadata.labels, ...labels },
      };
      const writing = secret
        ? this.#client.update(Secret, { ...secret, metadata, data })
        : this.#client.create(Secret, { metadata, type: tlsType, data });
      await writing.catch(async (error: unknown) => {
        throw (await this.#explain(error, { ...key, labels: metadata.labels })) ?? error;
      });
    }
    this.#known = fromSecretData(toSecretData(wanted))!;
    return {
      ...this.#known.serving,
      bundle: bundleOf(this.#known),
      againAfterMs: step.type === "wait" && wanted === stored ? step.forMs : 0,
    };
  }

  /** An error about a Secret leaves out a policy's reason, which could quote the key. One about an empty Secret need not. */
  async #explain(error: unknown, metadata: ObjectKey & { labels: object }): Promise<unknown> {
    if (!mayBeDenial(error)) return undefined;
    const { namespace, name } = metadata;
    const asking = this.#client.connection.send({
      action: { verb: "create", target: Secret, namespace, isWithoutData: true },
      query: { dryRun: "All" },
      body: { metadata, type: tlsType, data: { "tls.crt": "", "tls.key": "" } },
    });
    const refusal: unknown = await asking.then(ignore, (each: unknown) => each);
    if (!isApiError(refusal, error.reason)) return undefined;
    return new Error(
      `The Secret ${name} for the webhooks' certificate is refused. If a policy wants labels, give them to the operator with --labels. ${refusal.message}`,
      { cause: error },
    );
  }
}
