import type { JsonSchema } from "../json-schema.ts";
import { isMadeOf, restored, type Loss, type OnDoubt } from "./losses.ts";
import { pruned } from "./prune.ts";
import { withoutRemoved } from "./witnesses.ts";

/** What differs between the versions of an object. */
export interface Content {
  readonly spec?: unknown;
  readonly status?: unknown;
}

interface Mending {
  readonly losses: readonly Loss[];
  /** The witnesses that an apply has removed. */
  readonly gone?: ReadonlySet<string> | undefined;
  readonly version: string;
  /** What was converted. */
  readonly source: Content;
  readonly sourceSchema: JsonSchema;
  readonly goBack: (content: unknown) => Content;
  readonly schema: JsonSchema;
  readonly onDoubt?: OnDoubt | undefined;
}

export function withRestored(
  plain: Content,
  {
    losses,
    gone = new Set(),
    version,
    schema,
    onDoubt,
  }: Pick<Mending, "losses" | "gone" | "version" | "schema" | "onDoubt">,
): Content {
  try {
    // The losses are one and the same, with and without the server's defaults. Only one of them need fit.
    const doubts = new Map<Loss, readonly string[]>();
    const restore = (value: unknown, loss: Loss): unknown =>
      restored(value, loss, (path) => doubts.set(loss, path));
    const whole = pruned(losses.reduce(restore, plain), schema) ?? plain;
    if (losses.every((loss) => doubts.has(loss)))
      for (const path of doubts.values()) onDoubt?.(path);
    return withoutRemoved(whole, { plain, gone, root: { schema, path: [version] } }) as Content;
  } catch {
    // Anybody who can write the object can write anything into the annotation.
    return plain;
  }
}

/** Restores what was lost, except a field that would overrule a client's edit of another. */
export function mended(plain: Content, mending: Mending): Content {
  const { losses, source, sourceSchema, goBack, schema } = mending;
  if (losses.length === 0) return plain;
  const whole = withRestored(plain, mending);
  const defaulted = (each: Content): unknown => pruned(each, sourceSchema, { withDefaults: true });
  const meant = [source, goBack(plain)].map(defaulted);
  const agrees = (each: Content): boolean => isMadeOf(defaulted(goBack(each)), meant);
  if (agrees(whole)) return whole;

  let result = plain;
  for (const part of ["spec", "status"] as const) {
    for (const name of Object.keys({ ...(plain[part] as object), ...(whole[part] as object) })) {
      const value = (whole[part] as Record<string, unknown> | undefined)?.[name];
      const next = pruned(
        { ...result, [part]: { ...(result[part] as object), [name]: value } },
        schema,
      ) as Content;
      if (agrees(next)) result = next;
    }
  }
  return result;
}
