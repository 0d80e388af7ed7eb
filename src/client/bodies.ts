import { isRecord } from "../base/index.ts";
import type { Kind, KubeObject } from "../resource/index.ts";
import type { Patch, Scale } from "./client.ts";

/** The object with its type, which built-in lists and metadata-only reads leave out or replace. */
export function typed<T extends KubeObject>({ apiVersion, kind }: Kind<T>, object: unknown): T {
  const result = { apiVersion, kind, ...(object as object) };
  result.apiVersion = apiVersion;
  result.kind = kind;
  return result as T;
}

/** A draft as the body of a write. */
export function bodyOf(kind: Kind, draft: unknown): KubeObject {
  if (!isRecord(draft)) throw new TypeError(`The ${kind.kind} to write must be an object`);
  const { apiVersion = kind.apiVersion, kind: name = kind.kind } = draft as Partial<KubeObject>;
  if (apiVersion !== kind.apiVersion || name !== kind.kind) {
    throw new TypeError(
      `The object is a ${name} of ${apiVersion}, but the kind is ${kind.kind} of ${kind.apiVersion}`,
    );
  }
  const body = typed(kind, draft);
  body.metadata ??= {} as KubeObject["metadata"];
  return body;
}

const patchTypes = Object.entries({
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  strategic: "application/strategic-merge-patch+json",
});

export function patchBodyOf(patch: Patch<unknown>): { contentType: string; body: unknown } {
  const [only, another] = patchTypes.filter(([type]) => type in patch);
  if (only === undefined || another !== undefined) {
    throw new TypeError("A patch is one of { merge }, { json } and { strategic }");
  }
  return { contentType: only[1], body: (patch as Record<string, unknown>)[only[0]] };
}

/** The server leaves out a count of zero. */
export function scaleOf(body: unknown): Scale {
  const { spec, status } = body as {
    spec?: { replicas?: number };
    status?: { replicas?: number; selector?: string };
  };
  return {
    replicas: spec?.replicas ?? 0,
    currentReplicas: status?.replicas ?? 0,
    selector: status?.selector || undefined,
  };
}
