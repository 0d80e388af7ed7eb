import { expect, test } from "vitest";
import { proxyFromEnvironment } from "../../../src/config/proxy.ts";

test.each([
  ["api.example.com", "", true],
  ["api.example.com", "example.com", false],
  ["example.com", ".example.com", true],
  ["api.example.com", "other, *.EXAMPLE.com", false],
  ["notexample.com", "example.com", true],
  ["api.example.com:6443", "api.example.com:443", true],
  ["api.example.com", "api.example.com:443", false],
  ["192.0.2.7", "192.0.2.0/24", false],
  ["192.0.2.7", "192.0.2.0/99,2.7", true],
  ["[2001:db8::1]", "2001:db8::/32", false],
  ["[2001:db8::1]:6443", "[2001:db8::1]:6443", false],
  ["api.example.com", "*", false],
  ["127.0.0.1", "", false],
  ["[::1]", "", false],
])("%s with NO_PROXY=%s uses the proxy: %s", (host, NO_PROXY, isProxied) => {
  const proxy = proxyFromEnvironment(new URL(`https://${host}`), {
    https_proxy: "proxy.example.com:3128",
    NO_PROXY,
  });
  expect(proxy?.href).toBe(isProxied ? "http://proxy.example.com:3128/" : undefined);
});
