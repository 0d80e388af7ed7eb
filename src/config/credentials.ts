import { X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../base/index.ts";
import type { Credentials, Identity } from "./cluster-config.ts";

export interface IdentitySource {
  /** `wasRejected` asks for a new credential even if the last one has not expired. */
  (context: { wasRejected: boolean; signal: AbortSignal }): Promise<LoadedIdentity>;
}

export interface LoadedIdentity extends Identity {
  /** Wall time. */
  readonly expiresAt?: number | undefined;
}

/** Files are read again this often, well within the two minutes that the kubelet leaves. */
const rereadMs = 30_000;

/** Keeps a source's identity until it expires, gets a 401, or is due to be read again. */
export function cachedCredentials(source: IdentitySource, clock: Clock): Credentials {
  const closing = new AbortController();
  let identity: LoadedIdentity | undefined;
  let loading: Promise<Identity> | undefined;
  let rereadAt = 0;
  let wasRejected = false;

  async function load(): Promise<Identity> {
    const context = { wasRejected, signal: closing.signal };
    wasRejected = false;
    const loaded = await source(context);
    // The transport makes new connections when `tls` is a new object, so equal ones are kept.
    const tls = identity && isDeepStrictEqual(identity.tls, loaded.tls) ? identity.tls : loaded.tls;
    identity = { ...loaded, tls };
    rereadAt = clock.now() + rereadMs;
    return identity;
  }

  return {
    current() {
      const isExpired = identity?.expiresAt !== undefined && clock.wallTime() >= identity.expiresAt;
      return clock.now() < rereadAt && !isExpired ? identity : undefined;
    },
    load: () => (loading ??= load().finally(() => (loading = undefined))),
    reject({ headers, tls }) {
      const isCurrent = tls === identity?.tls && isDeepStrictEqual(headers, identity.headers);
      if (!isCurrent) return;
      rereadAt = 0;
      wasRejected = loading === undefined;
    },
    rereadFiles: () => void (rereadAt = 0),
    close: () => closing.abort(),
  };
}

/**
 * Reads now, which may throw. The returned function reads again, and gives the last good value
 * when that fails: a file that is being replaced may be missing or half written.
 */
export function rotating<T>(read: () => T): () => T {
  let value = read();
  return () => {
    try {
      value = read();
    } catch {
      // The next read may find the file whole.
    }
    return value;
  };
}

/** The checks below throw the end of a sentence that starts with a field's name. They never quote the value. */
export function checkToken(text: string): string {
  const token = text.trim();
  if (/^[\x20-\x7e]+$/.test(token)) return token;
  throw new Error("must be a token: printable ASCII on one line");
}

export function checkCertificates(pem: string): string {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const isWhole = blocks.length > 0 && blocks.length === pem.split("-----BEGIN CERT").length - 1;
  try {
    if (isWhole) return blocks.map((block) => new X509Certificate(block).toString()).join("");
  } catch {
    // Reported below.
  }
  throw new Error("must hold whole PEM certificates");
}

export function checkKeyPair(pair: { cert: string; key: string }): { cert: string; key: string } {
  try {
    if (pair.cert === "" || pair.key === "") throw new Error("empty");
    createSecureContext(pair);
    return pair;
  } catch {
    throw new Error("must be a PEM certificate with its own, unencrypted key");
  }
}
