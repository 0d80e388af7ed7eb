import fc from "fast-check";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { pathOf } from "../../src/client/request.ts";
import { proxyFromEnvironment } from "../../src/config/proxy.ts";
import { formatFieldSelector, parseFieldSelector } from "../../src/resource/field-selector.ts";
import { formatLabelSelector, parseLabelSelector } from "../../src/resource/label-selector.ts";
import { anyText, check } from "../support/property.ts";

test("a label selector survives its own text, and its forms agree", async () => {
  const key = fc.constantFrom("a", "in", "example.com/b");
  const values = fc.array(fc.constantFrom("", "x", "in", "y.z"), { minLength: 1 });
  const expression = fc.oneof(
    fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values }),
    fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
  );
  await check(
    fc.property(fc.array(expression), (matchExpressions) => {
      const parsed = parseLabelSelector({ matchExpressions });
      expect(parseLabelSelector(formatLabelSelector(parsed))).toEqual(parsed);
    }),
  );
  expect(parseLabelSelector(" b == 2 , a in ( 1 ) ")).toEqual(
    parseLabelSelector({ a: "1", b: "2" }),
  );
});

test.each([
  "a=1,",
  "a in b",
  "=1",
  "a=1 b=2",
  "a=(",
  "!a=1",
  { a: "x,b=y" },
  { "a=": "x" },
  { a: undefined },
  { a: 1 },
  null,
  ["a"],
  "a".repeat(70_000),
  { matchExpressions: [{ key: "a", operator: "In" }] },
])("the label selector %# is refused", (selector) =>
  expect(() => parseLabelSelector(selector)).toThrow(/selector/),
);

test("any field value stays one value", async () => {
  await check(
    fc.property(
      fc.string({ unit: fc.constantFrom(",", "=", "\\", "!", " ", "é", "\n") }),
      (value) => {
        const parsed = parseFieldSelector({ "a.b": value, c: "d" });
        expect(parseFieldSelector(formatFieldSelector(parsed))).toEqual(parsed);
      },
    ),
  );
  for (const text of ["a", "a=b=c", "a=\\x", "a b=c"])
    expect(() => parseFieldSelector(text)).toThrow(/field selector/);
});

test("any name is refused, or stays within its own path segment", async () => {
  const name = fc.oneof(
    anyText(6),
    fc.string({ unit: fc.constantFrom("/", ".", "?", "#", "%", "2e", "\\", "a"), maxLength: 4 }),
  );
  await check(
    fc.property(name, (text) => {
      let url;
      try {
        url = new URL(
          pathOf({ verb: "get", target: ConfigMap, namespace: "n", name: text }),
          "https://server",
        );
      } catch (error) {
        expect(error.message).toMatch(/name of the ConfigMap is not valid/);
        return;
      }
      expect([url.search, url.hash, url.pathname.split("/").map(decodeURIComponent)]).toEqual([
        "",
        "",
        ["", "api", "v1", "namespaces", "n", "configmaps", text],
      ]);
    }),
    1_000,
  );
});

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
