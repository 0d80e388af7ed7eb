// When an apply leaves out a field that it had set, the server removes the field, converts the object
// both with and without it, and takes out the keys that differ. It never looks at values. A field that
// lives only in the value of our annotation would so come back. Hence each such field has an empty
// annotation of its own, its witness, and is not restored once that has gone.
import { hash } from "node:crypto";
import { isRecord } from "../../base/index.ts";
import type { JsonSchema } from "../json-schema.ts";
import { mapKeysOf, schemaOfMember } from "./prune.ts";

/** With a witness's ID after it, this is stored in clusters. So is the way in which IDs are made. */
export const witnessPrefix = "keelson.dev/conversion-";

/** Only the first so many are relied on. More are written, so that none of those drops out when the order shifts. */
export const maxWitnesses = { reliedOn: 64, written: 96 };

interface FieldLocation {
  readonly schema: JsonSchema | undefined;
  /** Field names, and for an item of a map list the values of its keys. */
  readonly path: readonly unknown[];
}

function idOf(path: FieldLocation["path"]): string {
  return hash("sha256", JSON.stringify(path)).slice(0, 10);
}

/** Copies a value. `keeps` decides on each field and item that an apply can remove by itself. */
function filtered(
  value: unknown,
  { schema, path }: FieldLocation,
  keeps: (path: FieldLocation["path"]) => boolean,
): unknown {
  const keys = mapKeysOf(schema);
  const inner = (member: unknown, step: unknown, of: JsonSchema | undefined): unknown[] => {
    const place = { schema: of, path: [...path, step] };
    return member !== undefined && keeps(place.path) ? [filtered(member, place, keeps)] : [];
  };
  if (Array.isArray(value) && keys !== undefined) {
    return value.flatMap((item) =>
      isRecord(item)
        ? inner(
            item,
            keys.map((key) => item[key]),
            schema?.items,
          )
        : [item],
    );
  }
  if (!isRecord(value) || schema?.["x-kubernetes-map-type"] === "atomic") return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, member]) =>
      inner(member, name, schemaOfMember(schema, name)).map((kept) => [name, kept]),
    ),
  );
}

/** The IDs of the fields that a round trip loses whole, outermost first. `path` begins with the API version. */
export function witnessesOf(original: unknown, back: unknown, root: FieldLocation): string[] {
  const pathsIn = (value: unknown): Map<string, FieldLocation["path"]> => {
    const paths = new Map<string, FieldLocation["path"]>();
    filtered(value, root, (path) => Boolean(paths.set(JSON.stringify(path), path)));
    return paths;
  };
  const kept = pathsIn(back);
  return [...pathsIn(original)]
    .filter(([text]) => !kept.has(text))
    .toSorted(([a, first], [b, second]) => first.length - second.length || (a < b ? -1 : 1))
    .slice(0, maxWitnesses.written)
    .map(([, path]) => idOf(path));
}

/** Takes out the fields whose witness has gone, unless the plain conversion has them too. */
export function withoutRemoved(
  whole: unknown,
  { plain, gone, root }: { plain: unknown; gone: ReadonlySet<string>; root: FieldLocation },
): unknown {
  if (gone.size === 0) return whole;
  const removed = new Set(gone);
  filtered(plain, root, (path) => {
    removed.delete(idOf(path));
    return true;
  });
  return filtered(whole, root, (path) => !removed.has(idOf(path)));
}
