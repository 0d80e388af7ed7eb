import fc from "fast-check";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { pathOf } from "../../../src/client/request.ts";
import { anyText, check } from "../../support/property.ts";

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
