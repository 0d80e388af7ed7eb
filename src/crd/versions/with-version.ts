import { checkOptionNames, ignore, isRecord } from "../../base/index.ts";
import { resourceName, type Draft, type Kind, type KubeObject } from "../../resource/index.ts";
import { isResource, type Resource } from "../define-resource.ts";

/** A draft of an object's spec. */
export type SpecOf<T> = T extends { spec: infer Spec } ? Draft<Spec> : never;
/** A draft of an object's status. */
export type StatusOf<T> = T extends { status?: infer Status }
  ? Draft<Omit<NonNullable<Status>, "conditions">>
  : never;

/** Both get and give drafts, since the server also converts objects that lack required fields. */
export interface Converters<Other, Hub> {
  /** From this version to the hub. */
  up(part: Other): NoInfer<Hub>;
  down(part: Hub): NoInfer<Other>;
}

/** The options of `withVersion`. */
export interface VersionOptions<
  Other extends KubeObject = KubeObject,
  Hub extends KubeObject = KubeObject,
> {
  readonly resource: Resource<Other>;
  /** Default: it is copied. */
  readonly spec?: Converters<SpecOf<NoInfer<Other>>, SpecOf<NoInfer<Hub>>> | undefined;
  /** Default: it is copied. The conditions always are. */
  readonly status?: Converters<StatusOf<NoInfer<Other>>, StatusOf<NoInfer<Hub>>> | undefined;
  /** Marks the version as deprecated. The server sends this text to whoever uses it. */
  readonly deprecationWarning?: string | undefined;
  /** Default: true. Stop serving a version one release before you remove it. */
  readonly served?: boolean | undefined;
  /** Goes on storing objects in this version. Default: they are stored in the hub. */
  readonly storage?: boolean | undefined;
}

const versionsKey = "~versions";

/** The same resource with one more API version. The first argument's version stays the hub. */
export function withVersion<Hub extends KubeObject, Other extends KubeObject>(
  hub: Resource<Hub>,
  options: VersionOptions<Other, Hub>,
): Resource<Hub> {
  checkOptionNames(options, {
    of: "withVersion",
    known: ["resource", "spec", "status", "deprecationWarning", "served", "storage"],
  });
  const { resource, deprecationWarning = "" } = options;
  if (![hub, resource].every((each) => isRecord(each) && isResource(each)))
    throw new TypeError("withVersion needs two results of defineResource");
  const others = otherVersionsOf(hub);
  const fail = (problem: string): never => {
    throw new TypeError(`${resource.apiVersion} cannot be added to ${hub.kind}: ${problem}`);
  };

  if (
    resourceName(hub) !== resourceName(resource) ||
    hub.kind !== resource.kind ||
    hub.scope !== resource.scope
  )
    fail("all versions must have the same group, kind, plural and scope");
  if (apiVersionsOf(hub).includes(resource.apiVersion)) fail("it has that version already");
  if (otherVersionsOf(resource).length > 0)
    fail("it has versions of its own. Add each to the hub, with converters to and from the hub");
  if (options.storage && others.some(({ storage }) => storage))
    fail("only one version may have storage: true");
  if (Buffer.byteLength(deprecationWarning) > 256 || /\p{Cc}/u.test(deprecationWarning))
    fail("deprecationWarning must be one line of at most 256 bytes");
  for (const part of ["spec", "status"] as const) {
    const { up, down } = (options[part] ?? { up: ignore, down: ignore }) as Record<string, unknown>;
    if (typeof up !== "function" || typeof down !== "function")
      fail(`${part} needs the functions up and down`);
  }
  return Object.freeze({ ...hub, [versionsKey]: [...others, options] });
}

export function otherVersionsOf(kind: Kind): readonly VersionOptions[] {
  return (kind as { [versionsKey]?: VersionOptions[] })[versionsKey] ?? [];
}

/** The hub's comes first. */
function apiVersionsOf(kind: Kind): string[] {
  return [kind.apiVersion, ...otherVersionsOf(kind).map(({ resource }) => resource.apiVersion)];
}
