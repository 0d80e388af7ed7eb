import fc from "fast-check";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { EntryFactory } from "../../../src/cache/storage/entry-factory.ts";
import { ListReader, WatchReader } from "../../../src/json/body-readers.ts";
import { rawOf } from "../../support/entries.ts";
import { anyText, check } from "../../support/property.ts";

const json = fc.jsonValue({ maxDepth: 4, stringUnit: "binary" });
const shuffled = (record) =>
  record.chain((value) => {
    const entries = Object.entries(value);
    return fc.shuffledSubarray(entries, { minLength: entries.length }).map(Object.fromEntries);
  });
const metadata = fc.record(
  {
    name: anyText(8).map((text) => `n${text}`),
    namespace: fc.constantFrom("a", "b"),
    uid: fc.uuid(),
    resourceVersion: fc.nat().map(String),
    generation: fc.integer({ min: 1 }),
    deletionTimestamp: fc.constant("2030-01-01T00:00:00Z"),
    labels: fc.dictionary(anyText(4), anyText(4)),
    annotations: fc.dictionary(fc.constantFrom("name", "managedFields", "metadata"), anyText(30)),
    finalizers: fc.array(anyText(5)),
    managedFields: fc.array(json, { maxLength: 2 }),
  },
  { requiredKeys: ["name"] },
);
const object = shuffled(
  fc.record(
    {
      apiVersion: fc.constant("v1"),
      kind: fc.constant("ConfigMap"),
      metadata: shuffled(metadata),
      data: json,
      items: json,
      spec: fc.record({ metadata }),
    },
    { requiredKeys: ["metadata"] },
  ),
);
const style = fc.record({
  indent: fc.constantFrom(0, 1),
  escapesKeys: fc.boolean(),
  sizes: fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 }),
});

/** A Secret is always kept plain. With many ConfigMaps, each is coded against a dictionary. */
const packings = [Secret, ConfigMap];

function factoryOf(kind) {
  const factory = new EntryFactory({ ...kind, kind: "ConfigMap" }, {});
  factory.expectObjects(1_000);
  return factory;
}

function feed(reader, text, { sizes, escapesKeys } = { sizes: [16_384] }) {
  const bytes = Buffer.from(
    escapesKeys
      ? text.replaceAll('"metadata":', '"m\\u0065tadata":').replaceAll('"name":', '"\\u006eame":')
      : text,
  );
  for (let start = 0, index = 0; start < bytes.length; index++) {
    reader.push(bytes.subarray(start, (start += sizes[index % sizes.length])));
  }
}

function expectFaithful(entries, objects) {
  const parsed = objects.map((each) =>
    JSON.parse(
      JSON.stringify({
        apiVersion: "v1",
        kind: "ConfigMap",
        ...each,
        metadata: { ...each.metadata, managedFields: undefined },
      }),
    ),
  );
  expect(entries.map((entry) => entry.read())).toEqual(parsed);
  expect(
    entries.map(({ name, namespace, uid, generation, labels, finalizers, isDeleting }) => [
      name,
      namespace,
      uid,
      generation,
      labels,
      finalizers,
      isDeleting,
    ]),
  ).toEqual(
    parsed.map(({ metadata: m }) => [
      m.name,
      m.namespace,
      m.uid ?? "",
      m.generation,
      m.labels,
      m.finalizers,
      "deletionTimestamp" in m,
    ]),
  );
}

test.for(packings)(
  "a list gives what JSON.parse gives, whatever its chunks, key order, escapes and spacing ($plural)",
  async (kind) => {
    const list = shuffled(
      fc.record({
        padding: fc.nat(70_000).map((size) => "x".repeat(size)),
        items: fc.array(object, { maxLength: 5 }),
        metadata: fc.record({ continue: anyText(9) }),
      }),
    );
    await check(
      fc.property(list, style, (value, how) => {
        const factory = factoryOf(kind);
        const entries = [];
        const reader = new ListReader((raw) => entries.push(factory.fromWire(raw)));
        feed(reader, JSON.stringify(value, undefined, how.indent), how);
        expect(reader.finish()).toEqual({ ...value.metadata });
        expectFaithful(entries, value.items);
      }),
    );
  },
);

test.for(packings)(
  "so does a watch, and its entries outlive the buffer that they came in ($plural)",
  async (kind) => {
    const frame = shuffled(fc.record({ type: fc.constantFrom("ADDED", "DELETED"), object }));
    await check(
      fc.property(fc.array(frame, { maxLength: 6 }), style, (frames, how) => {
        const factory = factoryOf(kind);
        const entries = [];
        const types = [];
        const reader = new WatchReader((type, raw) => {
          types.push(type);
          return entries.push(factory.fromWire(raw));
        });
        feed(
          reader,
          frames.map((each) => `${JSON.stringify(each, undefined, how.indent)}\n`).join(""),
          how,
        );
        expect(types).toEqual(frames.map(({ type }) => type));
        expectFaithful(
          entries,
          frames.map((each) => each.object),
        );
      }),
    );
  },
);

test("no part of a list passes for the whole", () => {
  const text = JSON.stringify({
    metadata: { resourceVersion: "1" },
    items: [{ metadata: { name: "a" } }],
  });
  for (let length = 0; length < text.length; length++) {
    const reader = new ListReader(() => {});
    feed(reader, text.slice(0, length));
    expect(() => reader.finish()).toThrow(/ends too early/);
  }
});

test("objects at the server's limits of size and depth pass, and beyond ours fail clearly", () => {
  const frame = (data) => `{"type":"ADDED","object":{"metadata":{"name":"a"},"data":${data}}}\n`;
  const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
  const factory = new EntryFactory(ConfigMap, {});
  const read = [];
  const reader = () =>
    new WatchReader((_type, raw) => read.push(factory.fromWire(raw).read().data.length));
  feed(reader(), frame(JSON.stringify("\0".repeat(1_500_000))) + frame(nested(9_999)));
  expect(read).toEqual([1_500_000, 1]);
  expect(() => feed(reader(), frame(nested(10_001)))).toThrow(/deeper than the limit of 10000/);
  expect(() => feed(reader(), frame(`"${"x".repeat(34_000_000)}"`))).toThrow(/limit of 32 MiB/);
  expect(() => feed(new ListReader(() => {}), `{"items":["${"x".repeat(34_000_000)}`)).toThrow(
    /limit of 32 MiB/,
  );
});

test("arbitrary bytes never hang the reader or appear in its error", async () => {
  const piece = fc.constantFrom(
    "{",
    "}",
    "[",
    "]",
    '"',
    ",",
    ":",
    "\\",
    "\n",
    '"object"',
    '"metadata"',
    '"items"',
    "hunter2",
  );
  await check(
    fc.property(fc.array(piece, { maxLength: 40 }), (pieces) => {
      for (const reader of [
        new WatchReader((_type, raw) => raw.parse()),
        new ListReader((raw) => raw.parse()),
      ]) {
        try {
          feed(reader, `{${pieces.join("")}\n`);
          reader.finish?.();
        } catch (error) {
          expect(error.constructor.name).toBe("MalformedJson");
          expect(error.message).not.toContain("hunter2");
        }
      }
    }),
    1_000,
  );
});

test("a metadata-only entry has its real kind, and not kubectl's copy of the data", () => {
  const annotations = { keep: "x", "kubectl.kubernetes.io/last-applied-configuration": "hunter2" };
  const entry = new EntryFactory(Secret, { metadataOnly: true }).fromWire(
    rawOf({ kind: "PartialObjectMetadata", metadata: { name: "a", annotations } }),
  );
  expect(entry.read()).toEqual({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "a", annotations: { keep: "x" } },
  });
});
