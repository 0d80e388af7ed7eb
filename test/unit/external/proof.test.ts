import fc from "fast-check";
import { defineExternal } from "keelson";
import { expect, test } from "vitest";
import { formatInventory, parseInventory } from "../../../src/children/inventory/format.ts";
import {
  decryptRequest,
  encryptRequest,
  sealOf,
  tokenFor,
  vouchFor,
} from "../../../src/external/proof.ts";
import { anyText, check } from "../../support/property.ts";

const secret = Buffer.alloc(32, 1);
const owner = "Widget.test.example.com/shop/a";
const child = { type: "example.com/record", key: "www" };
const entry = {
  ...child,
  state: "created",
  cluster: "c",
  token: tokenFor({ owner, ...child }),
  id: "1",
};
const sealed = (externals) => {
  const data = { owner, uid: "u", places: [], externals };
  return { ...data, seal: sealOf(data, secret) };
};

test("an inventory keeps its seal through storage, whatever its keys and IDs are", async () => {
  const entries = fc.array(fc.record({ key: anyText(20), id: anyText(20).filter(Boolean) }), {
    minLength: 1,
  });
  await check(
    fc.property(entries, (all) => {
      const data = sealed(all.map((each) => ({ ...entry, ...each })));
      expect(vouchFor(parseInventory(formatInventory(data)), secret)).toEqual(data.externals);
    }),
  );
});

test("a garbled entry is dropped or well-formed, and never trusted", async () => {
  const field = fc.constantFrom(...Object.keys(entry), "keep", "adopted", "requests", "createdAt");
  await check(
    fc.property(field, fc.jsonValue(), (name, value) => {
      fc.pre(value !== entry[name]);
      const text = JSON.stringify({ ...sealed([entry]), externals: [{ ...entry, [name]: value }] });
      const vouched = vouchFor(parseInventory(text), secret);
      expect(vouched.filter(({ unproven, id }) => !unproven || typeof id !== "string")).toEqual([]);
    }),
  );
});

test("another owner's token is of no use, with or without its seal", () => {
  const pending = { ...entry, state: "creating", id: undefined };
  const stolen = { ...sealed([entry, pending]), owner: `${owner}-2` };
  expect(vouchFor(stolen, secret)).toEqual([{ ...entry, token: undefined, unproven: true }]);
});

test("a request is read with its key alone", async () => {
  await check(
    fc.property(fc.jsonValue(), (value) => {
      const request = encryptRequest(value, secret);
      expect(JSON.stringify(decryptRequest(request, secret).desired)).toBe(JSON.stringify(value));
      expect(decryptRequest(request, Buffer.alloc(32, 2))).toBeUndefined();
      expect(decryptRequest(request.slice(4), secret)).toBeUndefined();
    }),
  );
});

test.for([new Date(0), new Map(), 1n, Number.NaN, "x".repeat(20_000)])(
  "a request that JSON would alter, or that is large, is not stored: %#",
  (value) => expect(encryptRequest({ value }, secret)).toBeUndefined(),
);

test.for([
  [{ recover: undefined }, /needs recover/],
  [{ name: "a b" }, /name of an external type/],
  [{ get: undefined }, /get of example.com\/record must be a function/],
  [{ pollMs: -1 }, /pollMs/],
  [{ rateLimit: { qps: 0, burst: 1 } }, /qps/],
  [{ pollMS: 1 }, /pollMS/],
])("defineExternal refuses %o", ([change, message]) => {
  const whole = { name: child.type, create() {}, get() {}, delete() {}, recover: "ask" };
  expect(() => defineExternal(Object.assign(whole, change))).toThrow(message);
});
