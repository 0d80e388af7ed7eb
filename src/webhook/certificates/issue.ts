import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as dependencies from "#dependencies";

/** A serving certificate with its key, and the CA that has signed it, all as PEM. */
export interface Issued {
  readonly cert: string;
  readonly key: string;
  readonly ca: string;
}

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** The CA signs this one certificate, and its key is then forgotten, so there is no such key to steal. */
export async function issue(
  names: readonly string[],
  { expiresAt }: { expiresAt: number },
): Promise<Issued> {
  const x509 = dependencies.x509();
  const crypto = webcrypto as Parameters<typeof x509.X509CertificateGenerator.create>[1];
  const [authority, serving] = await Promise.all(
    [0, 1].map(() => webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"])),
  );
  const issuer = `CN=keelson-webhook-ca-${webcrypto.randomUUID().slice(0, 8)}`;
  // Valid from long ago, since the API server's clock may be behind ours.
  const common = {
    issuer,
    notBefore: new Date("2020-01-01T00:00:00Z"),
    notAfter: new Date(expiresAt),
    signingAlgorithm: algorithm,
    signingKey: authority!.privateKey,
  };
  const ca = await x509.X509CertificateGenerator.create(
    {
      ...common,
      subject: issuer,
      publicKey: authority!.publicKey,
      extensions: [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      ],
    },
    crypto,
  );
  const cert = await x509.X509CertificateGenerator.create(
    {
      ...common,
      subject: "CN=keelson-webhook",
      publicKey: serving!.publicKey,
      extensions: [
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension(
          names.map((value) => ({ type: isIP(value) ? "ip" : "dns", value })),
        ),
      ],
    },
    crypto,
  );
  const key = KeyObject.from(serving!.privateKey).export({
    type: "pkcs8",
    format: "pem",
  }) as string;
  return { cert: `${cert.toString("pem")}\n`, key, ca: `${ca.toString("pem")}\n` };
}
