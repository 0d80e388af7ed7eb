import { rbacObjects, type Grant, type RbacObject } from "../../operator/index.ts";
import type { Tap } from "../../testing/index.ts";

/** Every user may make these. */
const forAll = /^selfsubject\w*reviews$/;

/** The rights that a program's requests have needed. */
export class UsedRights {
  readonly #grants = new Map<string, Grant>();

  readonly note: Tap["onRequest"] = ({ url, verb, resource, name }, { contentType }) => {
    if (resource === "" || forAll.test(resource)) return;
    const group = /^\/apis\/([^/]+)/.exec(url.pathname)?.[1] ?? "";
    const isApply = contentType?.startsWith("application/apply-patch");
    const verbs = [
      verb === "delete" && name === undefined ? "deletecollection" : verb,
      // A client that streams its first list falls back to a plain one where the server cannot.
      ...(url.searchParams.has("sendInitialEvents") ? ["list"] : []),
      ...(isApply && !resource.includes("/") ? ["create"] : []),
      // The server demands this of an exec over a WebSocket too.
      ...(/^pods\/(exec|attach|portforward)$/.test(resource) ? ["create"] : []),
    ];
    for (const each of verbs) {
      const grant = { namespace: undefined, group, resource, name: undefined, verb: each };
      this.#grants.set(`${group} ${resource} ${each}`, grant);
    }
  };

  role(name: string): RbacObject | undefined {
    const grants = [...this.#grants]
      .toSorted(([a], [b]) => (a < b ? -1 : 1))
      .map(([, grant]) => grant);
    return rbacObjects(grants, { name, subject: { kind: "ServiceAccount", name } })[0];
  }
}
