import { anyKind } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { expect, onTestFinished } from "vitest";
import { bundlesOf, mapOf } from "../../support/bundles.ts";
import { ownWorld } from "../../support/own-plane.ts";
import { eventually, test } from "../../support/world.ts";

const declarations = [
  ["any kind", [anyKind]],
  ["a declared kind", [ConfigMap]],
];
const uidOf = async (w, name) => (await w.admin.get(ConfigMap, w.key(name)))?.metadata.uid;

test.concurrent.for(declarations)(
  "an object of %s that another owner lists is handed over, also across a restart",
  async ([, owns], { w }) => {
    const b = bundlesOf(w);
    const first = b.start({ owns });
    await b.apply("a", [mapOf("m")]);
    const uid = await uidOf(w, "m");
    await b.set("b", [mapOf("m", { a: "2" })]);
    await b.says("b", "False", /controls it/);
    await first.stop();

    await b.set("a", []);
    b.start({ owns });
    await b.says("b", "True");
    await b.remove("a");
    expect(await w.admin.get(ConfigMap, w.key("m"))).toMatchObject({
      metadata: { uid },
      data: { a: "2" },
    });
    await b.remove("b");
    await eventually(async () => expect(await b.names(ConfigMap)).toEqual([]));
  },
);

test.concurrent.for(declarations)(
  "an object of %s outlasts the deletion of its owner if another lists it",
  async ([, owns], { w }) => {
    const b = bundlesOf(w);
    b.start({ owns });
    await b.apply("a", [mapOf("m")]);
    const uid = await uidOf(w, "m");
    await b.set("b", [mapOf("m")]);
    await b.says("b", "False");
    await b.remove("a");
    await b.says("b", "True");
    expect(await uidOf(w, "m")).toBe(uid);
  },
);

test.concurrent(
  "an owner that has yet to run for its new list still gets the object",
  async ({ w }) => {
    const b = bundlesOf(w);
    const first = b.start();
    await b.apply("a", [mapOf("m")]);
    const uid = await uidOf(w, "m");
    await first.stop();
    await b.set("z", [mapOf("m")]);
    await b.set("a", []);
    b.start({ concurrency: 1 });
    await b.says("z", "True");
    await b.says("a", "True");
    expect(await uidOf(w, "m")).toBe(uid);
  },
);

test.concurrent("two owners swap their objects", async ({ w }) => {
  const b = bundlesOf(w);
  b.start();
  await b.apply("a", [mapOf("x")]);
  await b.apply("b", [mapOf("y")]);
  await b.set("a", [mapOf("y")]);
  await b.set("b", [mapOf("x")]);
  for (const name of ["a", "b"]) await b.says(name, "True");
  expect(w.proxy.requests({ verb: "delete", resource: "configmaps" })).toEqual([]);
});

test.concurrent.for(
  declarations.flatMap(([what, owns]) => [
    [what, "drops it", owns],
    [what, "is deleted", owns],
  ]),
)(
  "an object of %s is deleted after all if the other owner %s first",
  async ([, how, owns], { w }) => {
    const b = bundlesOf(w);
    b.start({ owns });
    await b.apply("a", [mapOf("m")]);
    await b.set("b", [mapOf("m")]);
    await b.says("b", "False");
    await (how === "drops it" ? b.apply("b", []) : b.remove("b"));
    await b.apply("a", []);
    await eventually(async () => expect(await b.names(ConfigMap)).toEqual([]));
  },
);

// A garbage collector that has read the object before the handover only takes the last owner reference off it.
test("an object that is handed to an owner that has just gone is deleted, without the garbage collector", async () => {
  const w = await ownWorld();
  onTestFinished(() => w.end());
  const b = bundlesOf(w);
  b.start({ owns: [ConfigMap] });
  await b.apply("a", [mapOf("m")]);
  await b.set("b", [mapOf("m")]);
  await b.says("b", "False");
  await b.remove("b");
  await b.apply("a", []);
  expect(await b.names(ConfigMap)).toEqual([]);
});
