import fc from "fast-check";
import { expect, test } from "vitest";
import {
  ContainerScan,
  endByteByByte,
  maxDepth,
  tooDeep,
  unfinished,
  windowBytes,
} from "../../src/client/container-scan.ts";
import { check } from "../support/property.ts";

const tricky = fc.string({ unit: fc.constantFrom(...'"\\\\{}[]é\n;'.split("")), maxLength: 40 });
const { container } = fc.letrec((tie) => {
  const value = fc.oneof({ maxDepth: 4 }, tricky, fc.jsonValue({ maxDepth: 1 }), tie("container"));
  return {
    container: fc.oneof(
      fc.array(value, { maxLength: 4 }),
      fc.dictionary(tricky, value, { maxKeys: 4 }),
    ),
  };
});
const bytesOf = (value) => Buffer.from(JSON.stringify(value));

test("a container ends where its JSON does, whatever stands around it, and no part of it passes", async () => {
  await check(
    fc.property(container, tricky, tricky, fc.nat(), (value, before, after, cut) => {
      const parts = [Buffer.from(before), bytesOf(value), Buffer.from(after)];
      const [start, size] = parts.map(({ length }) => length);
      const bytes = Buffer.concat(parts);
      expect(new ContainerScan(bytes).endOf(start)).toBe(start + size);
      const part = bytes.subarray(0, start + (cut % size));
      expect(new ContainerScan(part).endOf(start)).toBe(unfinished);
    }),
    2_000,
  );
});

test("a string, an escape or a nesting that the window's edge cuts goes on in the next window", async () => {
  await check(
    fc.property(container, fc.nat(), fc.nat(20), (value, cut, skipped) => {
      const padding = "x".repeat(windowBytes - 4 - skipped - (cut % bytesOf(value).length) - 3);
      const bytes = Buffer.concat([
        Buffer.from("[] ".padEnd(3 + skipped)),
        bytesOf([padding, value]),
      ]);
      // The first call places the window, so that the second starts at any offset within it.
      const scan = new ContainerScan(bytes);
      expect([scan.endOf(0), scan.endOf(3 + skipped)]).toEqual([2, bytes.length]);
    }),
    1_000,
  );
});

test("the fallback gives the same answers, also for what is not JSON", async () => {
  await check(
    fc.property(fc.oneof(container.map(JSON.stringify), tricky), tricky, (text, after) => {
      const bytes = Buffer.from(`[${text}${after}`);
      expect(endByteByByte(bytes, 0)).toBe(new ContainerScan(bytes).endOf(0));
    }),
    2_000,
  );
  expect(endByteByByte(Buffer.from("[".repeat(maxDepth + 1)), 0)).toBe(tooDeep);
});

test("scans that take turns do not see each other's bytes", () => {
  const [first, second] = ["[1][22][333]", "[4444][5]"].map(
    (text) => new ContainerScan(Buffer.from(text)),
  );
  expect([
    first.endOf(0),
    second.endOf(0),
    first.endOf(3),
    second.endOf(6),
    first.endOf(0),
  ]).toEqual([3, 6, 7, 9, 3]);
});

test("the limit on nesting is exact, wherever in a block it is reached", () => {
  for (let shift = 0; shift < 16; shift++) {
    const endOf = (depth) => {
      const text = `[${" ".repeat(shift)}${"[".repeat(depth - 1)}${"]".repeat(depth)}`;
      return new ContainerScan(Buffer.from(text)).endOf(0);
    };
    expect([endOf(maxDepth), endOf(maxDepth + 1)]).toEqual([2 * maxDepth + shift, tooDeep]);
  }
});
