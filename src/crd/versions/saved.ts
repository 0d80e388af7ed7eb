import { deflateRawSync, inflateRawSync } from "node:zlib";
import { isRecord } from "../../base/index.ts";
import type { Loss } from "./losses.ts";
import { maxWitnesses, witnessPrefix } from "./witnesses.ts";

/** Its key and its form are stored in clusters. */
export const conversionAnnotation = "keelson.dev/conversion";

interface Saved {
  /** The hub's API version when this was saved. A later release may have another hub. */
  readonly hub?: string | undefined;
  /** By API version, what the object would lack if it were converted to that one. */
  readonly lost: Readonly<Record<string, readonly Loss[]>>;
  /** By API version, the witnesses that were written beside this. */
  readonly witnesses?: Readonly<Record<string, readonly string[]>> | undefined;
}

export interface JsonCodec {
  parse(json: string): unknown;
  stringify(value: unknown): string;
}

/** The server's limit for all of an object's annotations. Beyond it, it rejects a converted object. */
const maxAnnotationBytes = 256 * 1024;
const compressFromBytes = 16 * 1024;

/** By API version, what was lost of it. */
export type Kept = Map<
  string,
  {
    readonly losses: readonly Loss[];
    readonly witnesses: readonly string[];
    readonly gone?: ReadonlySet<string>;
  }
>;

export function isConversionAnnotation(key: string): boolean {
  return key === conversionAnnotation || key.startsWith(witnessPrefix);
}

/** `undefined` if the annotation is garbled. */
export function readKept(
  annotations: Readonly<Record<string, string>>,
  json: JsonCodec,
): { hub: string | undefined; kept: Kept } | undefined {
  const saved = readSaved(annotations[conversionAnnotation], json);
  if (saved === undefined) return undefined;
  const kept: Kept = new Map();
  for (const [version, losses] of Object.entries(saved.lost)) {
    const witnesses =
      saved.witnesses && Object.hasOwn(saved.witnesses, version) ? saved.witnesses[version]! : [];
    const gone = new Set(
      witnesses.filter(
        (id) => typeof id === "string" && !Object.hasOwn(annotations, witnessPrefix + id),
      ),
    );
    kept.set(version, {
      losses,
      gone,
      witnesses: witnesses.filter((id) => typeof id === "string" && /^[\da-f]{10}$/.test(id)),
    });
  }
  return { hub: saved.hub, kept };
}

/** The annotations that hold it all, or `undefined` if they do not fit beside the others. */
export function keptAnnotations(
  kept: Kept,
  { hub, json, others }: { hub: string; json: JsonCodec; others: Record<string, string> },
): Record<string, string> | undefined {
  if (kept.size === 0) return {};
  const entries = [...kept];
  const present = entries.flatMap(([, { witnesses, gone }]) =>
    witnesses.filter((id) => !gone?.has(id)),
  );
  const witnessing = Object.fromEntries(present.map((id) => [witnessPrefix + id, ""]));
  const saved = {
    hub,
    lost: Object.fromEntries(entries.map(([version, { losses }]) => [version, losses])),
    witnesses: Object.fromEntries(
      entries.map(([version, { witnesses }]) => [
        version,
        witnesses.slice(0, maxWitnesses.reliedOn),
      ]),
    ),
  };
  const text = savedText(saved, { json, others: { ...others, ...witnessing } });
  return text === undefined ? undefined : { ...witnessing, [conversionAnnotation]: text };
}

function readSaved(text: string | undefined, json: JsonCodec): Saved | undefined {
  if (text === undefined) return { lost: {} };
  try {
    const plain = text.startsWith("{")
      ? text
      : inflateRawSync(Buffer.from(text, "base64"), {
          maxOutputLength: 8 * 1024 * 1024,
        }).toString();
    const saved = json.parse(plain) as Saved;
    return [saved.lost, saved.witnesses ?? {}].every(
      (each) => isRecord(each) && Object.values(each).every(Array.isArray),
    )
      ? saved
      : undefined;
  } catch {
    return undefined;
  }
}

function savedText(
  saved: Saved,
  { json, others }: { json: JsonCodec; others: Record<string, string> },
): string | undefined {
  const taken = Buffer.byteLength(Object.entries(others).flat().join("") + conversionAnnotation);
  const room = maxAnnotationBytes - taken;
  const plain = json.stringify(saved);
  if (Buffer.byteLength(plain) <= Math.min(room, compressFromBytes)) return plain;
  const packed = deflateRawSync(plain).toString("base64");
  return packed.length <= room ? packed : undefined;
}
