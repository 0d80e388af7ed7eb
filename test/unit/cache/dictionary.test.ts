import { hash } from "node:crypto";
import fc from "fast-check";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test, vi } from "vitest";
import {
  DictionaryPacker,
  minCodedObjects,
  sampleBytesPerObject,
  sizeOf,
} from "../../../src/cache/storage/content.ts";
import {
  decodedSize,
  Dictionary,
  maxSampleBytes,
  maxTextBytes,
} from "../../../src/cache/storage/dictionary.ts";
import { EntryFactory } from "../../../src/cache/storage/entry-factory.ts";
import { rawOf } from "../../support/entries.ts";
import { anyText, check } from "../../support/property.ts";
import { scriptedInformer } from "../../support/scripted-source.ts";

/** Text that nothing else is like, and that is the same for the same seed. */
const noise = (seed, length) =>
  Array.from({ length: Math.ceil(length / 64) }, (_, part) => hash("sha256", `${seed} ${part}`))
    .join("")
    .slice(0, length);

/** Objects of one template are alike but for their names. */
const objectOf = (index, { template = 0, length = 2_000 } = {}) => ({
  metadata: { name: `o${index}`, uid: noise(index, 36), resourceVersion: String(index) },
  data: { text: noise(`t${template}`, length), own: `é${index}` },
});

function coded(dictionary, text, how) {
  text.copy(dictionary.scratch);
  return dictionary[how](text.length);
}

test("any bytes come back as they were, whatever is learnt before and after", async () => {
  // Eight bytes are compared as a number, so these include both zeros and two that are no number.
  const words = ["00".repeat(8), `${"00".repeat(7)}80`, "ff".repeat(8), `01${"ff".repeat(7)}`];
  const piece = fc.oneof(
    fc.constantFrom('"', '","name":"alike-', '"0123456789abcde').map((text) => Buffer.from(text)),
    fc.constantFrom(...words).map((hex) => Buffer.from(`22${"61".repeat(15)}${hex}`, "hex")),
    fc.uint8Array({ maxLength: 20 }),
  );
  const text = fc.array(piece, { maxLength: 30, size: "max" }).map((all) => Buffer.concat(all));
  const steps = fc.array(fc.tuple(text, fc.constantFrom("encode", "learn")), { maxLength: 12 });
  await check(
    fc.property(steps, (all) => {
      const dictionary = new Dictionary();
      const codes = all.map(([bytes, how]) => coded(dictionary, bytes, how));
      expect(
        codes.map((code) => [decodedSize(code), dictionary.decode(code).toString("hex")]),
      ).toEqual(all.map(([bytes]) => [bytes.length, bytes.toString("hex")]));
    }),
  );
});

test("the longest text fits, as a run or as its own bytes, up to the last sample", () => {
  const dictionary = new Dictionary();
  const codes = [];
  for (let seed = 0; dictionary.sampleBytes + maxTextBytes <= maxSampleBytes; seed++) {
    const text = Buffer.from(`"${noise(seed, maxTextBytes - 1)}`);
    const [own, , run] = ["encode", "learn", "encode"].map((how) => coded(dictionary, text, how));
    expect([own.length > maxTextBytes, run.length < 16]).toEqual([true, true]);
    codes.push([own, text], [run, text]);
  }
  expect(codes.filter(([code, text]) => !dictionary.decode(code).equals(text))).toEqual([]);
});

test("entries give what JSON.parse gives, and never change while others are made and read", async () => {
  const object = fc.record({
    template: fc.nat(3),
    length: fc.constantFrom(0, 300, 5_000, maxTextBytes - 150, 70_000),
    extra: fc.jsonValue({ stringUnit: "binary", maxDepth: 2 }),
    text: anyText(30),
    managedFields: fc.option(fc.constant([{ manager: "a" }]), { nil: undefined }),
  });
  await check(
    fc.property(fc.array(object, { maxLength: 12 }), (all) => {
      const factory = new EntryFactory(ConfigMap, {});
      factory.expectObjects(minCodedObjects);
      const made = all.map(({ extra, text, managedFields, ...shape }, index) => {
        const { metadata, data } = objectOf(index, shape);
        const kept = { apiVersion: "v1", kind: "ConfigMap", text, metadata, data, extra };
        const raw = rawOf({ ...kept, metadata: { managedFields, ...metadata } });
        return { entry: factory.fromWire(raw), json: JSON.stringify(kept) };
      });
      for (const { entry, json } of made) expect(entry.json()).toBe(json);
    }),
    100,
  );
});

test("objects that are alike take a fraction of their size, once there are enough of them", () => {
  const packer = new DictionaryPacker();
  const pack = (index) => packer.pack(rawOf(objectOf(index, { template: index % 20 })));
  packer.expectObjects(minCodedObjects - 1);
  expect(pack(0)).toBeInstanceOf(ArrayBuffer);
  packer.expectObjects(1_000);
  const contents = Array.from({ length: 1_000 }, (_, index) => pack(index));
  const total = contents.reduce((sum, code) => sum + code.length, packer.sampleBytes);
  expect(total).toBeLessThan(contents.reduce((sum, code) => sum + sizeOf(code), 0) / 8);
});

test.for([
  [300, 300 * sampleBytesPerObject],
  [1_000_000, maxSampleBytes],
])(
  "with %i objects, samples stop at %i bytes, and what is like none stays plain",
  ([objects, most]) => {
    const packer = new DictionaryPacker();
    packer.expectObjects(objects);
    const pack = (index) =>
      packer.pack(rawOf(objectOf(index, { template: index, length: 20_000 })));
    expect(Array.from({ length: 120 }, (_, index) => pack(index)).at(-1)).toBeInstanceOf(
      ArrayBuffer,
    );
    expect(packer.sampleBytes).toBeGreaterThan(most - 21_000);
    expect(packer.sampleBytes).toBeLessThanOrEqual(most);
  },
);

test("an object is the same as itself in any form, and not as another of its size and version", () => {
  const factory = new EntryFactory(ConfigMap, {});
  const object = objectOf(1);
  const plain = factory.fromObject(object);
  factory.expectObjects(1_000);
  const forms = [plain, factory.fromObject(object)];
  factory.fromObject({ ...object, more: noise("more", 5_000) });
  forms.push(factory.fromObject(object));
  const other = factory.fromObject({ ...object, data: { ...object.data, own: "é2" } });
  for (const form of forms) {
    expect([...forms, other].map((each) => form.isSameAs(each))).toEqual([true, true, true, false]);
  }
});

/** How many texts were given to a dictionary during the work. */
async function encodedDuring(work) {
  const spy = vi.spyOn(Dictionary.prototype, "encode");
  try {
    await work();
    return spy.mock.calls.length;
  } finally {
    spy.mockRestore();
  }
}

test("a Secret's data never enters a dictionary", async () => {
  const make = (kind) => () => {
    const factory = new EntryFactory(kind, {});
    factory.expectObjects(1_000);
    factory.fromObject(objectOf(1));
  };
  expect([await encodedDuring(make(ConfigMap)), await encodedDuring(make(Secret))]).toEqual([1, 0]);
});

test.for(["list", "watch"])(
  "a cache that grows by a %s begins to code, unless it keeps no objects",
  async (way) => {
    const grow = (options) => async () => {
      const source = scriptedInformer(options);
      const fill = () =>
        Array.from({ length: 300 }, (_, index) => source.put(`o${index}`, objectOf(index).data));
      if (way === "list") fill();
      source.informer.start();
      await source.clock.advance(0);
      if (way === "watch") fill();
      source.deliver();
      await source.clock.advance(0);
      source.put("last", {});
      source.deliver();
      await source.clock.advance(0);
      expect(source.informer.store.size).toBe(301);
    };
    expect(await encodedDuring(grow())).toBe(301 - minCodedObjects);
    expect(await encodedDuring(grow({ project: async (entries) => entries.map(() => 1) }))).toBe(0);
  },
);
