import { checkNumbers, checkOptionNames, type Backoff } from "../base/index.ts";
import {
  parseFilter,
  selectionOf,
  selectionOptionNames,
  type Filter,
  type Selection,
} from "../cache/index.ts";
import { declaresObservedGeneration, isResource } from "../crd/index.ts";
import {
  checkKind,
  checkQualifiedName,
  checkSubdomain,
  type Kind,
  type KubeObject,
} from "../resource/index.ts";
import type { KindSelection, Source } from "./context.ts";
import type { ControllerOptions, Watch } from "./options.ts";

export type AnyControllerOptions = ControllerOptions<KubeObject, Source, Source, Kind[]> & {
  readonly metadataOnly?: boolean | undefined;
};

/** One of the caches that a controller needs. */
export interface DeclaredSource {
  readonly role: "primary" | "owns" | "reads" | "watches";
  readonly kind: Kind;
  readonly filter: Filter;
  readonly isOptional: boolean;
  readonly isOwnedByLabel?: boolean;
  readonly triggerOn?: KindSelection["triggerOn"];
  readonly keys?: Watch["keys"] | undefined;
}

/** A controller's options, checked and with their defaults. */
export interface Declaration {
  readonly name: string;
  readonly kind: Kind;
  /** The primary comes first. */
  readonly sources: readonly [DeclaredSource, ...DeclaredSource[]];
  readonly concurrency: number;
  readonly resyncMs: number;
  readonly timeoutMs: number;
  readonly backoff: Backoff;
  /** Whether Keelson writes `status.observedGeneration`. */
  readonly observesGeneration: boolean;
  readonly options: AnyControllerOptions;
}

const known = [
  ...selectionOptionNames,
  ..."name owns reads watches triggerOn concurrency resyncMs timeoutMs backoff".split(" "),
  ..."when sharded metadataOnly manageReady abortOnChange finalizer logger recorder stats reconcile".split(
    " ",
  ),
];
const aspects: readonly string[] = ["generation", "labels", "annotations"];

export function declareController(kind: Kind, options: AnyControllerOptions): Declaration {
  checkKind(kind);
  checkOptionNames(options, { of: "controller", known });
  const { name = kind.kind.toLowerCase(), owns = [], reads = [], watches = [] } = options;
  const { concurrency = 4, resyncMs = 10 * 3_600_000, timeoutMs = 600_000, finalizer } = options;
  const { initialMs = 50, maxMs = 300_000 } = options.backoff ?? {};
  checkSubdomain(name, "The controller's name");
  checkNumbers({ concurrency }, { isInteger: true });
  checkNumbers({ resyncMs, timeoutMs }, { min: 0 });
  checkNumbers({ "backoff.initialMs": initialMs, "backoff.maxMs": maxMs });
  checkFunction(options, "reconcile");
  checkTriggerOn(options);
  if (options.when !== undefined) checkFunction(options, "when");
  if (finalizer !== undefined) {
    checkFunction(finalizer, "cleanUp");
    if (!checkQualifiedName(finalizer.name, "The finalizer's name").includes("/")) {
      throw new TypeError(
        `The finalizer's name needs a domain, as in example.com/${finalizer.name}`,
      );
    }
  }
  for (const watch of watches) checkFunction(watch, "keys");

  const filter = parseFilter(options);
  const declare = (role: DeclaredSource["role"], items: readonly Source[]): DeclaredSource[] =>
    items.map((item) => declareSource(item, { role, parent: filter }));
  return {
    name,
    kind,
    sources: [
      { role: "primary", kind, filter, isOptional: false },
      ...declare("owns", owns),
      ...declare("reads", reads),
      ...declare("watches", watches),
    ],
    concurrency,
    resyncMs,
    timeoutMs,
    backoff: { initialMs, maxMs, jitter: 0.1 },
    observesGeneration:
      Boolean(options.manageReady) && isResource(kind) && !declaresObservedGeneration(kind),
    options,
  };
}

/** Whether it takes every object of its kind in the operator's namespaces. */
export function isUnselective({ sources: [{ filter }], options }: Declaration): boolean {
  const hasSelector = filter.labels.length + filter.fields.length > 0 || hasOwnNamespaces(filter);
  return !hasSelector && options.when === undefined;
}

export function declareSource(
  item: Source,
  { role, parent }: { role: DeclaredSource["role"]; parent: Filter },
): DeclaredSource {
  const selection = (typeof item?.kind === "object" ? item : { kind: item }) as KindSelection &
    Partial<Watch>;
  checkKind(selection.kind);
  const allowed = [...selectionOptionNames, "kind", "metadataOnly", "optional", "triggerOn"];
  checkOptionNames(selection, {
    of: `An item of ${role}`,
    known: allowed.concat(role === "watches" ? "keys" : role === "owns" ? "ownedBy" : []),
  });
  if (![undefined, "reference", "label"].includes(selection.ownedBy))
    throw new TypeError('ownedBy must be "reference" or "label"');
  checkTriggerOn(selection);
  const own = parseFilter(selection);
  const { namespaces, namespaceLabels } = hasOwnNamespaces(own) ? own : parent;
  const filter = { ...own, namespaces, namespaceLabels };
  return {
    role,
    kind: selection.kind,
    filter,
    isOptional: selection.optional ?? false,
    isOwnedByLabel: selection.ownedBy === "label",
    keys: selection.keys,
    triggerOn: selection.triggerOn,
  };
}

function checkTriggerOn({ triggerOn = [] }: Pick<KindSelection, "triggerOn">): void {
  if (
    typeof triggerOn !== "function" &&
    !(Array.isArray(triggerOn) && triggerOn.every((each) => aspects.includes(each)))
  ) {
    throw new TypeError(`triggerOn must be a function, or a list of: ${aspects.join(", ")}`);
  }
}

function hasOwnNamespaces({ namespaces, namespaceLabels }: Filter): boolean {
  return namespaces !== undefined || namespaceLabels !== undefined;
}

/** The operator's namespaces apply wherever no others are listed. */
export function selectionFor(
  { kind, filter }: Pick<DeclaredSource, "kind" | "filter">,
  operatorNamespaces: readonly string[] | undefined,
): Selection {
  return selectionOf(kind, { ...filter, namespaces: filter.namespaces ?? operatorNamespaces });
}

function checkFunction(holder: object, name: string): void {
  if (typeof Reflect.get(holder, name) !== "function")
    throw new TypeError(`${name} must be a function`);
}
