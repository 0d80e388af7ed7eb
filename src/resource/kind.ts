import { checkName } from "./names.ts";
import type { KubeObject, UnknownObject } from "./object.ts";

/** Whether the objects of a kind lie in namespaces. */
export type Scope = "Namespaced" | "Cluster";

/** A kind of object: where the API server serves it, and, as `T`, what it looks like. */
export interface Kind<T extends KubeObject = KubeObject> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly scope: Scope;
  /** Carries the type. It is never set. */
  readonly "~object"?: T;
}

/** The object type of a kind: `ObjectOf<typeof Tenant>`. */
export type ObjectOf<K> = K extends Kind<infer T> ? T : never;

/** Declares a kind whose CRD is somebody else's, with a type alone. Nothing is validated. */
export function defineKind<T extends object = UnknownObject>(
  names: Omit<Kind, "~object">,
): Kind<T & KubeObject> {
  const { apiVersion, kind, plural, scope } = names;
  checkKind(names);
  return Object.freeze({ apiVersion, kind, plural, scope });
}

/** A kind as a manifest names it. */
export type KindName = Pick<Kind, "apiVersion" | "kind">;

/** In `owns` or `reads`, it lets a run use kinds that are known only then. No permissions are derived for it. */
export const anyKind: Kind = Object.freeze({
  apiVersion: "*",
  kind: "*",
  plural: "*",
  scope: "Namespaced",
});

export function isAnyKind(kind: Kind | undefined): boolean {
  return kind?.kind === anyKind.kind;
}

export function isKindName({
  apiVersion,
  kind,
}: Partial<Record<keyof KindName, unknown>>): boolean {
  return (
    typeof apiVersion === "string" &&
    typeof kind === "string" &&
    apiVersion.length + kind.length <= 400 &&
    apiVersionForm.test(apiVersion) &&
    kindForm.test(kind)
  );
}

/** Whether the two are one kind, in whichever API versions. */
export function isSameType(a: KindName, b: KindName): boolean {
  return a.kind === b.kind && groupOf(a) === groupOf(b);
}

const apiVersionForm = /^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/;
const kindForm = /^[A-Za-z][A-Za-z0-9-]*$/;

export function checkKind(candidate: Kind): void {
  if (isAnyKind(candidate))
    throw new TypeError(
      "anyKind belongs in a controller's owns or reads. Here a kind is needed, such as one from client.resolveKind",
    );
  const { apiVersion, kind, plural, scope } = (candidate ?? {}) as Partial<Kind>;
  if (typeof apiVersion !== "string" || typeof kind !== "string" || typeof plural !== "string") {
    throw new TypeError(
      "A kind needs apiVersion, kind and plural. Take one from keelson/kinds, " +
        "defineResource, defineKind or client.resolveKind",
    );
  }
  if (!apiVersionForm.test(apiVersion)) {
    throw new TypeError(`apiVersion must look like example.com/v1: ${JSON.stringify(apiVersion)}`);
  }
  if (!kindForm.test(kind)) {
    throw new TypeError(`kind must be a word like Tenant: ${JSON.stringify(kind)}`);
  }
  checkName(plural, "plural");
  if (scope !== "Namespaced" && scope !== "Cluster") {
    throw new TypeError(`The scope of ${kind} must be "Namespaced" or "Cluster"`);
  }
}

/** The API group, which is empty for the core kinds. */
export function groupOf({ apiVersion }: { readonly apiVersion: string }): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** As kubectl and RBAC errors write it: `pods`, `deployments.apps`. */
export function resourceName(kind: Kind): string {
  const group = groupOf(kind);
  return group === "" ? kind.plural : `${kind.plural}.${group}`;
}

/** Equal for two values that stand for the same resource in the same API version. */
export function kindId({ apiVersion, plural }: Kind): string {
  return `${apiVersion}/${plural}`;
}

/** Whether an object's content, and whatever quotes it, must stay out of logs and errors. */
export function isConfidential({ apiVersion, plural }: Kind): boolean {
  return apiVersion === "v1" && plural === "secrets";
}
