import fc from "fast-check";
import { expect, test } from "vitest";
import { parseJsonPointer, toJsonPointer } from "../../../src/base/json-pointer.ts";
import { check } from "../../support/property.ts";

test("a slash and a tilde in a name are escaped as RFC 6901 says", () => {
  expect(toJsonPointer(["a/b", "~1", 0, ""])).toBe("/a~1b/~01/0/");
  expect(parseJsonPointer("#/$defs/a~1b")).toEqual(["$defs", "a/b"]);
});

test("any path is read back from its pointer", () =>
  check(
    fc.property(fc.array(fc.string({ unit: fc.constantFrom(..."~/01a".split("")) })), (path) => {
      expect(parseJsonPointer(toJsonPointer(path))).toEqual(path);
    }),
  ));
