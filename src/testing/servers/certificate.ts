import { KeyObject, webcrypto } from "node:crypto";
import * as dependencies from "#dependencies";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const names = ["localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"];

/**
 * The API server would make itself a chain of two RSA certificates. One with an elliptic-curve key
 * is quicker to make, and to parse and verify at every handshake.
 */
export async function selfSigned(ip: string): Promise<{ cert: string; key: string }> {
  const x509 = dependencies.x509();
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const cert = await x509.X509CertificateGenerator.createSelfSigned(
    {
      name: "CN=keelson-test-server",
      notBefore: new Date("2020-01-01T00:00:00Z"),
      notAfter: new Date(Date.now() + 365 * 86_400_000),
      keys,
      signingAlgorithm: algorithm,
      extensions: [
        // Clients trust this very certificate. Those in Rust refuse a server that shows an authority's.
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.SubjectAlternativeNameExtension([
          { type: "ip", value: ip },
          ...names.map((value) => ({ type: "dns" as const, value })),
        ]),
      ],
    },
    webcrypto as Parameters<typeof x509.X509CertificateGenerator.createSelfSigned>[1],
  );
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }) as string;
  return { cert: `${cert.toString("pem")}\n`, key };
}
