import * as z from "zod";
import { builtInKeyword } from "../crd/index.ts";

/** The schema of a built-in type. Like any of zod's objects, it has `pick`, `omit` and `extend`. */
export type ObjectSchema<T> = z.ZodObject<{
  [K in keyof T]-?: undefined extends T[K]
    ? z.ZodOptional<z.ZodType<Exclude<T[K], undefined>>>
    : z.ZodType<T[K]>;
}>;

/**
 * There are hundreds of types, an operator uses a few, and zod's schemas are costly to make. So
 * each is made when it is first touched. `z.lazy` would itself be costly, and is no object schema.
 */
export function object<T>(name: string, shape: () => z.ZodRawShape): ObjectSchema<T> {
  let made: object | undefined;
  const schema = (): object => {
    if (made !== undefined) return made;
    // No CRD has this keyword. `keelson docs` names the type by it, in place of all its fields.
    const meta = { [builtInKeyword]: name };
    const real = z.object(shape());
    made = real;
    z.globalRegistry.add(real, meta).add(proxy as z.ZodType, meta);
    return made;
  };
  const forward: ProxyHandler<object> = {
    get: (_target, name) => Reflect.get(schema(), name),
    has: (_target, name) => Reflect.has(schema(), name),
    getPrototypeOf: () => Reflect.getPrototypeOf(schema()),
  };
  const proxy = new Proxy({}, forward);
  return proxy as ObjectSchema<T>;
}

/** `by` is how server-side apply merges the list: as a set, or by these fields of its items. */
export function list(item: z.ZodType, by?: "set" | string[]): z.ZodType {
  if (by === undefined) return z.array(item);
  if (by === "set") return z.array(item).meta({ "x-kubernetes-list-type": by });
  return z.array(item).meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": by });
}

export function atomic(schema: z.ZodType): z.ZodType {
  return schema.meta({ "x-kubernetes-map-type": "atomic" });
}

/** zod's own bounds would add a tenth to a CRD, whose size `kubectl apply` limits. */
export function integer(): z.ZodType<number> {
  return z.int().meta({ minimum: undefined, maximum: undefined });
}

export const IntOrString: z.ZodType<number | string, number | string> = z.union([
  z.int(),
  z.string(),
]);

const quantity = /^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$/;

/** Takes an integer or a string such as `500m`, and gives a string. */
export const Quantity: z.ZodType<string, number | string> = z
  .union([z.int(), z.string().regex(quantity, "must be a quantity, such as 500m or 1Gi")])
  .meta({ pattern: quantity.source })
  .transform(String);
