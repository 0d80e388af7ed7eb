// Admission for a resource with several API versions. What one version cannot hold lives in an
// annotation, which a replace drops, and a write in the storage version calls no conversion.
import jsonPatch from "fast-json-patch";
import { ignore, isSameData } from "../../base/index.ts";
import {
  conversionAnnotation,
  isConversionAnnotation,
  type Converter,
  type JsonCodec,
} from "../../crd/index.ts";
import type { KubeObject } from "../../resource/index.ts";
import type { AdmissionRequest, AdmissionResponse } from "../declarations.ts";
import { checkWhole, WouldLoseError } from "./losing.ts";

interface Options {
  readonly converter: Converter;
  readonly hub: string;
  readonly storage: string;
  readonly json: JsonCodec;
}

type Versioned = KubeObject & { spec?: unknown; status?: unknown };
type Annotations = Record<string, string>;

export function guardWrite(request: AdmissionRequest, options: Options): AdmissionResponse {
  const { converter, storage, json } = options;
  const given: Versioned | null | undefined = request.object;
  const stored: Versioned | undefined = request.oldObject ?? undefined;
  if (!given) throw new TypeError("The review has no object");
  try {
    if (stored !== undefined) checkWhole(stored);
    // The server takes only the status from a write of the status, and all but that from any other.
    const isOfStatus = stored !== undefined && request.subResource === "status";
    let written: Versioned = isOfStatus
      ? { ...stored, status: given.status }
      : { ...given, status: stored?.status };
    if (stored !== undefined)
      written = withSavedFields(written, { ...options, stored, isOfStatus });
    checkWhole(written);
    checkWhole(converter.convert(written, { to: storage, json, onProblem: ignore }));
    if (isOfStatus) return { allowed: true };

    const patch = jsonPatch.compare(
      { metadata: { annotations: given.metadata.annotations } },
      { metadata: { annotations: written.metadata.annotations } },
    );
    return {
      allowed: true,
      patch: patch.length > 0 ? Buffer.from(JSON.stringify(patch)).toString("base64") : undefined,
    };
  } catch (error) {
    if (!(error instanceof WouldLoseError)) throw error;
    return { allowed: false, status: { code: 422, reason: "Invalid", message: error.message } };
  }
}

/** The written object, with annotations that hold all that its version lacks, as of this write. */
function withSavedFields(
  written: Versioned,
  options: Options & { stored: Versioned; isOfStatus: boolean },
): Versioned {
  const { converter, hub, json, stored, isOfStatus } = options;
  const saved = savedOf(stored);
  const text = written.metadata.annotations?.[conversionAnnotation];
  if (saved[conversionAnnotation] === undefined) return written;
  // Another text comes from an exported file, or from a mutator that works in another version.
  const hasOwn = text !== undefined && text !== saved[conversionAnnotation];
  const kept = hasOwn ? written : withSaved(written, saved);
  if (!hasOwn && isSameData([written.spec, written.status], [stored.spec, stored.status]))
    return kept;

  // From the hub, the fields are reached only through the version that has them.
  const through = written.apiVersion === hub ? converter.versionsSavedIn(kept, json)[0] : hub;
  if (through === undefined) return kept;
  const convert = (object: Versioned, to: string): { object: Versioned; doubts: Set<string> } => {
    const doubts = new Set<string>();
    const onDoubt = (path: readonly string[]): void => void doubts.add(path.join("."));
    return {
      object: converter.convert(object, { to, json, onProblem: ignore, onDoubt }) as Versioned,
      doubts,
    };
  };
  const before = convert(stored, through);
  const after = convert(kept, through);
  const list = [...after.doubts].find((path) => !before.doubts.has(path));
  if (list !== undefined) {
    throw new WouldLoseError(
      `Items of ${list} have fields that only ${through} shows, and it cannot be told which item this write removes and which it edits. Make one change at a time, or write in ${through}`,
    );
  }
  if (isOfStatus) return kept;
  checkWhole(after.object);
  const { object } = convert({ ...after.object, status: before.object.status }, written.apiVersion);
  checkWhole(object);
  return withSaved(written, savedOf(object));
}

function savedOf({ metadata }: KubeObject): Annotations {
  return Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(([key]) => isConversionAnnotation(key)),
  );
}

function withSaved(object: Versioned, saved: Annotations): Versioned {
  const others = Object.entries(object.metadata.annotations ?? {}).filter(
    ([key]) => !isConversionAnnotation(key),
  );
  return {
    ...object,
    metadata: { ...object.metadata, annotations: { ...Object.fromEntries(others), ...saved } },
  };
}
