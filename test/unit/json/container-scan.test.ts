import fc from "fast-check";
import { expect, test } from "vitest";
import { endOfContainer, maxDepth, tooDeep, unfinished } from "../../../src/json/container-scan.ts";
import { JsonCursor } from "../../../src/json/json-cursor.ts";
import { check } from "../../support/property.ts";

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
const endOf = (bytes, start = 0) => endOfContainer(bytes, start);

test("a container ends where its JSON does, whatever stands around it, and no part of it passes", async () => {
  await check(
    fc.property(container, tricky, tricky, fc.nat(), (value, before, after, cut) => {
      const parts = [Buffer.from(before), bytesOf(value), Buffer.from(after)];
      const [start, size] = parts.map(({ length }) => length);
      const bytes = Buffer.concat(parts);
      expect(endOf(bytes, start)).toBe(start + size);
      const part = bytes.subarray(0, start + (cut % size));
      expect(endOf(part, start)).toBe(unfinished);
    }),
    2_000,
  );
});

/** The rule, one character at a time. */
function plainEndOf(text) {
  let depth = 0;
  let isInString = false;
  for (let index = 0; index < text.length; index++) {
    if (isInString && text[index] === "\\") index++;
    else if (text[index] === '"') isInString = !isInString;
    else if (!isInString && "{[".includes(text[index])) depth++;
    else if (!isInString && "}]".includes(text[index]) && --depth === 0) return index + 1;
  }
  return unfinished;
}

test("any two bytes count as the rule says, inside a string and outside", () => {
  const wrong = [];
  for (let pair = 0; pair < 2 ** 16; pair++) {
    for (const before of ["[ ", "[[", "[[[ ", '["']) {
      const text = `${before}${String.fromCharCode(pair >> 8, pair & 0xff)}]]"]]]]]]`;
      if (endOf(Buffer.from(text, "latin1")) !== plainEndOf(text)) wrong.push(text);
    }
  }
  expect(wrong).toEqual([]);
});

test("what is not JSON ends by the same rule", async () => {
  await check(
    fc.property(tricky, tricky, (text, after) => {
      const bytes = Buffer.from(`[${text}${after}`);
      expect(endOf(bytes)).toBe(plainEndOf(bytes.toString("latin1")));
    }),
    2_000,
  );
});

test("a container that follows another ends where it would alone", async () => {
  const edit = fc.tuple(fc.nat(), fc.constantFrom(...'aé\0 \x80\xff"\\{}[]'.split("")));
  await check(
    fc.property(container, fc.array(edit, { maxLength: 3 }), fc.nat(6), (value, edits, cut) => {
      const first = bytesOf([value, "x".repeat(256), value]);
      const second = Buffer.concat([first, Buffer.from('"]]"]')]);
      for (const [place, text] of edits) second.write(text, 1 + (place % first.length), "latin1");
      const rest = second.subarray(0, second.length - cut);
      const bytes = Buffer.concat([first, rest]);
      const cursor = new JsonCursor(bytes);
      cursor.skipValue();
      const end = plainEndOf(rest.toString("latin1"));
      if (end === unfinished) expect(() => cursor.skipValue()).toThrow(/ends too early/);
      else {
        cursor.skipValue();
        expect(cursor.position).toBe(first.length + end);
      }
    }),
    3_000,
  );
});

test("the limit on nesting is exact", () => {
  for (let shift = 0; shift < 4; shift++) {
    const endAt = (depth) => {
      const text = `[${" ".repeat(shift)}${"[".repeat(depth - 1)}${"]".repeat(depth)}`;
      return endOf(Buffer.from(text));
    };
    expect([endAt(maxDepth), endAt(maxDepth + 1)]).toEqual([2 * maxDepth + shift, tooDeep]);
  }
});
