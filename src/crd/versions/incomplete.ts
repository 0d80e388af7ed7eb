// A converted object lacks fields if they were too large to save. It must stay readable, and must
// never be stored. So it gets a label, as there may be no room for any annotation.
import { hash } from "node:crypto";
import { canonicalJson } from "../../base/index.ts";
import type { Draft, ObjectMeta } from "../../resource/index.ts";
import type { Content } from "./mend.ts";
import type { JsonCodec } from "./saved.ts";

/** Its value is the version that has the fields, a dot, and a digest of the object as it was converted. */
export const incompleteLabel = "keelson.dev/whole-only-in";

export type Converted = Content & {
  readonly apiVersion: string;
  readonly metadata?: Draft<ObjectMeta> | undefined;
};

/** The version, such as `v1`, that has the fields which this object lacks. */
export function wholeVersionOf({ metadata }: Converted): string | undefined {
  return metadata?.labels?.[incompleteLabel]?.split(".")[0];
}

/** `wholeIn` is `undefined` for an object that is whole. */
export function labelled(
  object: Converted,
  { wholeIn, json }: { wholeIn: string | undefined; json: JsonCodec },
): Converted {
  const { [incompleteLabel]: old, ...others } = object.metadata?.labels ?? {};
  if (old === undefined && wholeIn === undefined) return object;
  const labels =
    wholeIn === undefined
      ? others
      : { ...others, [incompleteLabel]: `${wholeIn}.${digestOf(object, json)}` };
  return { ...object, metadata: { ...object.metadata, labels } };
}

/** Whether an incomplete object is still as its conversion gave it. */
export function isAsConverted(object: Converted, json: JsonCodec): boolean {
  return object.metadata?.labels?.[incompleteLabel]?.split(".")[1] === digestOf(object, json);
}

function digestOf({ spec, status, metadata }: Converted, json: JsonCodec): string {
  const { [incompleteLabel]: _own, ...labels } = metadata?.labels ?? {};
  const { annotations = {}, finalizers, ownerReferences } = metadata ?? {};
  const sorted: unknown = JSON.parse(
    canonicalJson([spec, status, labels, annotations, finalizers, ownerReferences]),
  );
  return hash("sha256", json.stringify(sorted)).slice(0, 12);
}
