import { checkDnsLabel, checkName, resourceName, type Kind } from "../resource/index.ts";

export type Verb =
  "get" | "list" | "watch" | "create" | "update" | "patch" | "delete" | "deletecollection";

/** What a request does, in RBAC's terms. */
export interface Action {
  readonly verb: Verb;
  /** A kind, or a fixed path such as `/apis`. */
  readonly target: Kind | string;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly subresource?: string | undefined;
  /** For notes and spans: the name of the cluster, unless it is the controller's own. */
  readonly cluster?: string | undefined;
  /** It is about a Secret, but sends and reads no data, so its error may quote the server. */
  readonly isWithoutData?: boolean | undefined;
}

export type Query = Readonly<
  Record<string, string | number | boolean | readonly string[] | undefined>
>;

export const methods: Readonly<Record<Verb, string>> = {
  get: "GET",
  list: "GET",
  watch: "GET",
  create: "POST",
  update: "PUT",
  patch: "PATCH",
  delete: "DELETE",
  deletecollection: "DELETE",
};

/** The path and query. Whatever a name or value holds, it stays within its own segment. */
export function pathOf(action: Action, query: Query = {}): string {
  let path = resourcePath(action);
  let separator = path.includes("?") ? "&" : "?";
  for (const name in query) {
    const value = query[name];
    if (value === undefined || value === "") continue;
    for (const each of typeof value === "object" ? value : [value]) {
      path += `${separator}${encodeURIComponent(name)}=${encodeURIComponent(each)}`;
      separator = "&";
    }
  }
  return path;
}

function resourcePath({ verb, target, namespace, name, subresource }: Action): string {
  if (typeof target === "string") return target;
  let path = `${target.apiVersion.includes("/") ? "/apis" : "/api"}/${target.apiVersion}`;
  const spansNamespaces = namespace === undefined && (verb === "list" || verb === "watch");
  if (target.scope === "Namespaced" && !spansNamespaces) {
    path += `/namespaces/${checkDnsLabel(namespace, `The namespace of the ${target.kind}`)}`;
  }
  path += `/${encodeURIComponent(target.plural)}`;
  if (
    subresource !== undefined ||
    verb === "get" ||
    verb === "update" ||
    verb === "patch" ||
    verb === "delete"
  ) {
    path += `/${encodeURIComponent(checkName(name, `The name of the ${target.kind}`))}`;
  }
  return subresource === undefined ? path : `${path}/${encodeURIComponent(subresource)}`;
}

/** `pods`, `deployments.apps/scale`, or a fixed path. */
export function resourceOf({
  target,
  subresource,
}: Pick<Action, "target" | "subresource">): string {
  if (typeof target === "string") return target.split("?")[0]!;
  return resourceName(target) + (subresource === undefined ? "" : `/${subresource}`);
}

/** For messages: `get pods "cart" in namespace shop`. */
export function describeAction(action: Action): string {
  const { verb, target, namespace, name } = action;
  const named = name === undefined ? "" : ` ${JSON.stringify(name)}`;
  const isNamespaced = typeof target !== "string" && target.scope === "Namespaced";
  const place = namespace === undefined ? " in all namespaces" : ` in namespace ${namespace}`;
  return `${verb} ${resourceOf(action)}${named}${isNamespaced ? place : ""}`;
}
