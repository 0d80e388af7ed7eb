import { defineResource, toCrd, withVersion } from "keelson";
import * as k8s from "keelson/zod";
import { expect, test } from "vitest";
import { z } from "zod";
import { referenceOf } from "../../../src/deploy/reference.ts";

const names = { kind: "Shop", plural: "shops", scope: "Namespaced" };
const shop = (version, spec, more) =>
  defineResource({ ...names, apiVersion: `example.com/${version}`, spec: z.object(spec), ...more });
const linesOf = (resource) => referenceOf("shop", [resource]).split("\n");
const rowsOf = (spec) => linesOf(shop("v1", spec)).filter((line) => line.startsWith("| `spec"));

test("each field has its type, default, description and bounds", () =>
  expect(
    rowsOf({
      size: z.int().min(1).default(2).describe("How many."),
      plan: z.enum(["free", "paid"]),
      routes: z
        .array(z.object({ path: z.string().max(9), weight: z.number().positive().optional() }))
        .max(3),
      tags: z.record(z.string(), z.string().min(1)).optional(),
      "a.b": z.string().nullable(),
      extra: z.unknown().optional(),
    }),
  ).toEqual([
    "| `spec.size` | integer |  | `2` | How many.<br>Minimum: 1 |",
    '| `spec.plan` | string | yes |  | One of `"free"`, `"paid"` |',
    "| `spec.routes` | list of object | yes |  | Most items: 3 |",
    "| `spec.routes[].path` | string | yes |  | Maximum length: 9 |",
    "| `spec.routes[].weight` | number |  |  | More than: 0 |",
    "| `spec.tags` | map of string |  |  | Each: Minimum length: 1 |",
    '| `spec["a.b"]` | string or null | yes |  |  |',
    "| `spec.extra` | any |  |  |  |",
  ]));

test("a built-in type is named and not listed, unless it has been changed", () => {
  const spec = {
    template: k8s.PodTemplateSpec,
    limits: k8s.ResourceRequirements.optional().describe("Of each Pod."),
    tolerations: z.array(k8s.Toleration),
    part: k8s.Container.pick({ name: true }),
  };
  expect(rowsOf(spec)).toEqual([
    "| `spec.template` | Kubernetes' PodTemplateSpec | yes |  |  |",
    "| `spec.limits` | Kubernetes' ResourceRequirements |  |  | Of each Pod. |",
    "| `spec.tolerations` | list of Kubernetes' Toleration | yes |  |  |",
    "| `spec.part` | object | yes |  |  |",
    "| `spec.part.name` | string | yes |  |  |",
  ]);
  expect(JSON.stringify(toCrd(shop("v1", spec)))).not.toContain("keelson-built-in");
});

test("a user's text cannot break the table or become HTML", () =>
  expect(
    rowsOf({
      a: z
        .string()
        .regex(/^(`|b)$/)
        .describe("<img> *x* | `a|<b>`\n\n# [y](z)"),
    }),
  ).toEqual([
    "| `spec.a` | string | yes |  | \\<img\\> \\*x\\* \\| `a\\|<b>` \\# \\[y\\](z)<br>Pattern: `` ^(`\\|b)$ `` |",
  ]));

test("versions and rules are listed, and only served versions have a section", () => {
  const validations = [{ rule: "self.spec.a != 'b'", message: "may not be b" }];
  const a = z.string().meta({ "x-kubernetes-validations": [{ rule: "self == oldSelf" }] });
  const spec = { up: (each) => each, down: (each) => each };
  const latest = shop(
    "v3",
    { a },
    { validations, shortNames: ["sh"], status: z.object({ url: z.string() }) },
  );
  const both = withVersion(latest, {
    resource: shop("v2", { a: z.string() }, { status: z.object({ url: z.string() }) }),
    spec,
    deprecationWarning: "Use v3",
  });
  const lines = linesOf(
    withVersion(both, {
      resource: shop("v1", { a: z.string() }, { status: z.object({ url: z.string() }) }),
      spec,
      served: false,
    }),
  );
  expect(lines.filter((line) => line.startsWith("#"))).toEqual([
    "# Resources of shop",
    "## Shop",
    "### Shop v3",
    "### Shop v2",
  ]);
  expect(lines).toEqual(
    expect.arrayContaining([
      "It is namespaced, and its resource is `shops.example.com`, or `sh` for short.",
      "| `example.com/v3` | yes | yes |  |",
      "| `example.com/v2` | yes | no | Deprecated: Use v3 |",
      "| `example.com/v1` | no | no |  |",
      "| `status.url` | string |  |  |  |",
      "| The object | `self.spec.a != 'b'` | may not be b |",
      "| `spec.a` | `self == oldSelf` |  |",
    ]),
  );
});
