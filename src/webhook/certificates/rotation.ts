// How the certificates in the Secret are replaced, as pure functions. Every replica follows the same
// steps, each by a conditional write, so they need no leader.
import { createPrivateKey, X509Certificate } from "node:crypto";
import type { Issued } from "./issue.ts";

/** The Secret's content. Its keys are stored in clusters. */
export interface Certificates {
  readonly serving: Issued;
  /** Trusted already, and served once every API server is sure to know that. */
  readonly next?: Issued | undefined;
  /** The CA before the last switch, which stays trusted until every replica has followed. */
  readonly previousCa?: string | undefined;
}

export const lifetimeMs = 365 * 86_400_000;
const renewBeforeMs = lifetimeMs / 3;
export const trustDelayMs = 30_000;
const retireDelayMs = 3_600_000;

interface RotationFacts {
  readonly wallTime: number;
  /** The name by which the API server calls. */
  readonly hostname: string;
  /** How long this replica has seen these certificates in the Secret, and their CAs in every registration. */
  readonly unchangedForMs: number;
}

type RotationStep =
  | { readonly type: "replace" | "announce" | "switch" | "retire" }
  | { readonly type: "wait"; readonly forMs: number };

export function expiryOf(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

export function nextRotationStep(
  stored: Certificates | undefined,
  facts: RotationFacts,
): RotationStep {
  const { wallTime, hostname, unchangedForMs } = facts;
  const works = ({ cert }: Issued): boolean =>
    expiryOf(cert) > wallTime && new X509Certificate(cert).checkHost(hostname) !== undefined;
  const after = (delayMs: number, type: "switch" | "retire"): RotationStep =>
    unchangedForMs >= delayMs ? { type } : { type: "wait", forMs: delayMs - unchangedForMs };

  // No call succeeds with such a certificate, so there is nothing to be careful of.
  if (stored === undefined || !works(stored.serving)) return { type: "replace" };
  if (stored.next !== undefined)
    return works(stored.next) ? after(trustDelayMs, "switch") : { type: "announce" };
  if (stored.previousCa !== undefined) return after(retireDelayMs, "retire");
  const forMs = expiryOf(stored.serving.cert) - renewBeforeMs - wallTime;
  return forMs > 0 ? { type: "wait", forMs } : { type: "announce" };
}

export function bundleOf({ serving, next, previousCa }: Certificates): string {
  return [serving.ca, next?.ca, previousCa].join("");
}

export function toSecretData({ serving, next, previousCa }: Certificates): Record<string, string> {
  const files = {
    "tls.crt": serving.cert,
    "tls.key": serving.key,
    "ca.crt": serving.ca,
    "next-tls.crt": next?.cert,
    "next-tls.key": next?.key,
    "next-ca.crt": next?.ca,
    "previous-ca.crt": previousCa,
  };
  return Object.fromEntries(
    Object.entries(files).flatMap(([name, text]) => (text ? [[name, btoa(text)]] : [])),
  );
}

/** Whatever is garbled counts as missing. */
export function fromSecretData(
  data: Readonly<Record<string, string>> = {},
): Certificates | undefined {
  const text = (name: string): string => Buffer.from(data[name] ?? "", "base64").toString();
  const unlessGarbled = <T>(read: () => T | undefined): T | undefined => {
    try {
      return read();
    } catch {
      return undefined;
    }
  };
  const issued = (prefix: string): Issued | undefined =>
    unlessGarbled(() => {
      const cert = new X509Certificate(text(`${prefix}tls.crt`));
      const ca = new X509Certificate(text(`${prefix}ca.crt`));
      const key = createPrivateKey(text(`${prefix}tls.key`));
      if (!cert.checkPrivateKey(key) || !cert.verify(ca.publicKey)) return undefined;
      return {
        cert: cert.toString(),
        ca: ca.toString(),
        key: key.export({ type: "pkcs8", format: "pem" }) as string,
      };
    });
  const serving = issued("");
  return (
    serving && {
      serving,
      next: issued("next-"),
      previousCa: unlessGarbled(() => new X509Certificate(text("previous-ca.crt")).toString()),
    }
  );
}
