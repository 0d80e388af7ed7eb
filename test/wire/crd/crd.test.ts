import { toCrd } from "keelson";
import * as kinds from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { uniqueResource } from "../../support/widget.ts";
import { test } from "../../support/world.ts";

test.concurrent(
  "the server accepts a CRD with every schema feature, and enforces it",
  async ({ w }) => {
    const rule = (text) => ({
      "x-kubernetes-validations": [{ rule: text, message: "broke a rule" }],
    });
    const shared = z.object({ n: z.int().default(4) }).meta({ id: "shared" });
    const spec = z
      .object({
        mode: z.enum(["a", "b"]).default("a").describe("How it works."),
        maybe: z.enum(["a", "b"]).nullable().optional(),
        port: z.union([z.int(), z.string()]).optional(),
        limits: z.record(z.string(), z.number().positive()).optional(),
        free: z.unknown().optional(),
        json: z.json().optional(),
        open: z.looseObject({ known: z.string().optional() }).optional(),
        source: z
          .discriminatedUnion("source-type", [
            z
              .object({
                "source-type": z.literal("git"),
                url: z.url(),
                depth: z.int().default(1),
                extra: z.string().optional(),
              })
              .meta(rule("self.url != 'a:b'")),
            z.object({
              "source-type": z.literal("disk"),
              path: z.string(),
              extra: z.array(z.int()).optional(),
            }),
          ])
          .optional(),
        formats: z
          .object({
            a: z.email(),
            b: z.uuid(),
            c: z.iso.datetime(),
            d: z.iso.duration(),
            e: z.hostname(),
            f: z.ipv6(),
            g: z.base64(),
            h: z.emoji(),
            i: z.cidrv4(),
          })
          .partial()
          .optional(),
        word: z
          .string()
          .regex(/^[a-z]+$/i)
          .optional(),
        both: z.string().startsWith("a").endsWith("z").optional(),
        first: shared.prefault({}),
        second: shared.nullable().optional(),
        min: z.int().default(0),
      })
      .meta(rule("self.min < 10"));
    const printerColumns = [{ name: "Mode", type: "string", jsonPath: ".spec.mode" }];
    const Thing = uniqueResource(spec, {
      shortNames: [`t${w.ns.slice(5)}`],
      printerColumns,
      selectableFields: [".spec.mode"],
    });
    await w.admin.create(kinds.CustomResourceDefinition, toCrd(Thing), {
      dryRun: true,
      fieldValidation: "Strict",
    });
    await installCrds(w.admin, [Thing]);
    const create = (given, name) =>
      w.client.create(Thing, {
        metadata: { namespace: w.ns, name, generateName: "a-" },
        spec: given,
      });

    const kept = {
      maybe: null,
      port: "http",
      limits: { a: 0.5 },
      free: { any: [null] },
      json: [1],
      open: { other: 1 },
      source: { "source-type": "disk", path: "/", extra: [1] },
      word: "ABC",
      both: "az",
      second: null,
    };
    expect((await create(kept, "full")).spec).toEqual({
      ...kept,
      mode: "a",
      min: 0,
      first: { n: 4 },
    });
    const refused = [
      { mode: "c" },
      { port: true },
      { limits: { a: 0 } },
      { min: 10 },
      { both: "a" },
      { formats: { a: "x" } },
      { source: { "source-type": "git" } },
      { source: { "source-type": "git", url: "a:b" } },
    ];
    for (const given of refused)
      await expect(create(given), JSON.stringify(given)).rejects.toMatchObject({ code: 422 });
    expect(await w.client.list(Thing, { fields: { "spec.mode": "a" } })).toHaveLength(1);
    expect(await w.kubectl(["get", Thing.definition.shortNames[0], "-n", w.ns])).toMatch(
      /NAME +MODE +READY +REASON +AGE\nfull +a/,
    );
  },
);

test.concurrent(
  "a loose branch of a union takes any value for another branch's field",
  async ({ w }) => {
    const disk = z.discriminatedUnion("type", [
      z.object({ type: z.literal("sized"), size: z.int() }),
      z.looseObject({ type: z.literal("other") }),
    ]);
    const Thing = uniqueResource(z.object({ disk }));
    await installCrds(w.admin, [Thing]);
    const create = (given) =>
      w.admin.create(Thing, { metadata: w.key("a"), spec: { disk: given } }, { dryRun: true });
    for (const given of [
      { type: "sized", size: 1 },
      { type: "other", size: "large" },
      { type: "other", size: { of: [1] } },
    ])
      expect((await create(given)).spec.disk).toEqual(given);
    await expect(create({ type: "sized" })).rejects.toMatchObject({ code: 422 });
  },
);
