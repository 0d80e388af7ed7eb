import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { selfSigned } from "../../../src/testing/servers/certificate.ts";

test("the test server's certificate is no authority's, which rustls would refuse", async () => {
  const certificate = new X509Certificate((await selfSigned("127.0.0.1")).cert);
  expect([certificate.ca, certificate.checkIP("127.0.0.1")]).toEqual([false, "127.0.0.1"]);
});
