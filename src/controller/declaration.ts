import { checkNumbers, checkOptionNames, isRecord, type Backoff } from "../base/index.ts";
import { parseFilter, selectionOptionNames } from "../cache/index.ts";
import { declaresObservedGeneration, isResource } from "../crd/index.ts";
import { definitionOf, isExternal, type AnyExternal, type Definition } from "../external/index.ts";
import {
  checkFleet,
  checkTriggerOn,
  declareSource,
  hasOwnNamespaces,
  type DeclaredSource,
  type Fleet,
  type KindSelection,
  type KindSource,
} from "../reads/index.ts";
import {
  checkKind,
  checkQualifiedName,
  checkSubdomain,
  isAnyKind,
  type Kind,
  type KubeObject,
} from "../resource/index.ts";
import type { ControllerOptions } from "./options.ts";

export type AnyControllerOptions = ControllerOptions<
  KubeObject,
  KindSource | AnyExternal,
  KindSource,
  Kind[]
> & {
  readonly metadataOnly?: boolean | undefined;
};

/** A controller's options, checked and with their defaults. */
export interface Declaration {
  readonly name: string;
  readonly kind: Kind;
  /** The primary comes first. */
  readonly sources: readonly [DeclaredSource, ...DeclaredSource[]];
  /** The items `anyKind` of `owns` and `reads`. */
  readonly anyKinds: readonly DeclaredSource[];
  /** The items of `owns` and `reads` that are in other clusters than the primary. */
  readonly remote: readonly DeclaredSource[];
  /** The clusters that it runs in, unless that is the operator's own. */
  readonly fleet: Fleet | undefined;
  /** The external types of `owns`, by name. */
  readonly externals: ReadonlyMap<string, Definition>;
  /** Whether it can have children that the garbage collector does not reach. */
  readonly hasInventory: boolean;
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
  ..."name in owns reads watches triggerOn concurrency resyncMs timeoutMs backoff".split(" "),
  ..."when paused sharded metadataOnly manageReady abortOnChange finalizer logger recorder stats reconcile".split(
    " ",
  ),
];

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
  if (options.paused !== undefined) checkFunction(options, "paused");
  if (finalizer !== undefined) {
    checkFunction(finalizer, "cleanUp");
    if (!checkQualifiedName(finalizer.name, "The finalizer's name").includes("/")) {
      throw new TypeError(
        `The finalizer's name needs a domain, as in example.com/${finalizer.name}`,
      );
    }
  }
  for (const watch of watches) checkFunction(watch, "keys");

  const externals = new Map(owns.filter(isExternal).map((type) => [type.name, definitionOf(type)]));
  const twice = owns
    .filter(isExternal)
    .find((type) => externals.get(type.name) !== definitionOf(type));
  if (twice)
    throw new TypeError(
      `owns has two external types named ${twice.name}. Give one of them another name`,
    );

  const fleet = "in" in options ? checkFleet(options.in, "in") : undefined;
  if (fleet && externals.size > 0)
    throw new TypeError(
      "A controller with in cannot own an external type, as whoever runs one of those clusters could forge its record of the children",
    );
  const filter = parseFilter(options);
  const declare = (role: DeclaredSource["role"], items: readonly KindSource[]): DeclaredSource[] =>
    items.map((item) =>
      declareSource(fleet ? withoutFleet(item, fleet) : item, {
        role,
        parent: filter,
        takesAnyKind: true,
      }),
    );
  const items = [
    ...declare(
      "owns",
      owns.filter((item): item is KindSource => !isExternal(item)),
    ),
    ...declare("reads", reads),
    ...declare("watches", watches),
  ];
  const others = items.filter((item) => item.fleet === undefined);
  return {
    name,
    kind,
    fleet,
    remote: items.filter((item) => item.fleet !== undefined),
    sources: [
      { role: "primary", kind, filter, isOptional: false },
      ...others.filter((source) => !isAnyKind(source.kind)),
    ],
    anyKinds: others.filter((source) => isAnyKind(source.kind)),
    externals,
    hasInventory: externals.size > 0 || items.some((source) => source.isOwnedByLabel),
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

function withoutFleet(item: KindSource, own: Fleet): KindSource {
  if (!isRecord(item) || !("in" in item)) return item;
  const { in: fleet, ...selection } = item as KindSelection;
  if (fleet === own) return selection;
  throw new TypeError(
    "A controller with in works within each of its clusters, so its items cannot be in other ones",
  );
}

function checkFunction(holder: object, name: string): void {
  if (typeof Reflect.get(holder, name) !== "function")
    throw new TypeError(`${name} must be a function`);
}
