import type { IncomingMessage } from "node:http";

/** A request that went through the fault proxy. */
export interface ProxiedRequest {
  /** RBAC's verb: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete`. */
  readonly verb: string;
  /** `pods`, or `tenants/status`. Empty for a path such as `/apis`. */
  readonly resource: string;
  readonly namespace: string | undefined;
  readonly name: string | undefined;
  readonly url: URL;
  /** When it arrived, by `performance.now()`. */
  readonly at: number;
}

/** Fields that must be equal, or a test of your own. `{}` matches everything. */
export type RequestMatch =
  | Partial<Pick<ProxiedRequest, "verb" | "resource" | "namespace" | "name">>
  | ((request: ProxiedRequest) => boolean);

export function matches(request: ProxiedRequest, match: RequestMatch): boolean {
  if (typeof match === "function") return match(request);
  return Object.entries(match).every(([field, value]) => Reflect.get(request, field) === value);
}

const resourcePath =
  /^\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/([^/]+)(?=\/(?!status$|finalize$)))?\/([^/]+)(?:\/([^/]+))?(\/.+)?$/;
const writeVerbs: Record<string, string> = {
  POST: "create",
  PUT: "update",
  PATCH: "patch",
  DELETE: "delete",
};

export function describeRequest({ method = "", url: path = "" }: IncomingMessage): ProxiedRequest {
  const url = new URL(`https://proxy${path}`);
  const [, namespace, plural = "", name, subresource = ""] = resourcePath.exec(url.pathname) ?? [];
  const reading = url.searchParams.has("watch") ? "watch" : plural && !name ? "list" : "get";
  return {
    verb: writeVerbs[method] ?? reading,
    resource: plural + subresource,
    namespace,
    name: name && decodeURIComponent(name),
    url,
    at: performance.now(),
  };
}
