import { checkOptionNames, isRecord } from "../base/index.ts";
import {
  parseFilter,
  selectionOf,
  selectionOptionNames,
  type Filter,
  type Selection,
} from "../cache/index.ts";
import {
  checkKind,
  isAnyKind,
  ownerLabel,
  parseLabelSelector,
  type Kind,
} from "../resource/index.ts";
import type { Fleet, KindSelection, KindSource, WatchedKind } from "./options.ts";

/** One of the caches that a controller or a webhook needs. */
export interface DeclaredSource {
  readonly role: "primary" | "owns" | "reads" | "watches";
  readonly kind: Kind;
  readonly filter: Filter;
  readonly isOptional: boolean;
  readonly isOwnedByLabel?: boolean;
  readonly triggerOn?: KindSelection["triggerOn"];
  readonly keys?: WatchedKind["keys"] | undefined;
  /** For a kind in other clusters. */
  readonly fleet?: Fleet | undefined;
}

interface Declaring {
  readonly role: DeclaredSource["role"];
  readonly parent: Filter;
}

const aspects: readonly string[] = ["generation", "labels", "annotations"];

export function declareSource(
  item: KindSource,
  { role, parent, takesAnyKind = false }: Declaring & { readonly takesAnyKind?: boolean },
): DeclaredSource {
  const selection = (typeof item?.kind === "object" ? item : { kind: item }) as KindSelection &
    Partial<WatchedKind>;
  if ("in" in selection && role !== "watches" && takesAnyKind)
    return declareRemote(selection, role);
  if (isAnyKind(selection.kind) && role !== "watches" && takesAnyKind)
    return declareAnyKind(selection, { role, parent });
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

export function checkFleet(fleet: unknown, name: string): Fleet {
  if (isRecord(fleet) && "~fleet" in fleet) return fleet as unknown as Fleet;
  throw new TypeError(`${name} must be the result of operator.clusters`);
}

/** No owner reference reaches into another cluster, so those children are owned by label, and their watches leave out all else. */
function declareRemote(
  { in: given, ...selection }: KindSelection,
  role: Declaring["role"],
): DeclaredSource {
  const fleet = checkFleet(given, "in");
  if (selection.ownedBy === "reference")
    throw new TypeError(
      "A child in another cluster cannot be owned by reference. Leave ownedBy out",
    );
  const source = declareSource(selection, { role, parent: parseFilter({}), takesAnyKind: true });
  if (role !== "owns" || isAnyKind(source.kind)) return { ...source, fleet };
  const labels = [...source.filter.labels, ...parseLabelSelector(ownerLabel)];
  return { ...source, fleet, isOwnedByLabel: true, filter: { ...source.filter, labels } };
}

/** Children of any kind are owned by label, so their watches can leave out all other objects. */
function declareAnyKind(selection: KindSelection, { role, parent }: Declaring): DeclaredSource {
  checkOptionNames(selection, { of: `anyKind in ${role}`, known: ["kind", "namespaces"] });
  const isOwnedByLabel = role === "owns";
  const own = parseFilter({ ...selection, labels: isOwnedByLabel ? ownerLabel : undefined });
  const namespaces = own.namespaces ?? parent.namespaces;
  // An owner may make a namespace for its children, which then lacks the labels that its own has.
  const namespaceLabels = own.namespaces || isOwnedByLabel ? undefined : parent.namespaceLabels;
  const filter = { ...own, namespaces, namespaceLabels };
  return { role, kind: selection.kind, filter, isOptional: true, isOwnedByLabel };
}

export function checkTriggerOn({ triggerOn = [] }: Pick<KindSelection, "triggerOn">): void {
  if (
    typeof triggerOn !== "function" &&
    !(Array.isArray(triggerOn) && triggerOn.every((each) => aspects.includes(each)))
  ) {
    throw new TypeError(`triggerOn must be a function, or a list of: ${aspects.join(", ")}`);
  }
}

export function hasOwnNamespaces({ namespaces, namespaceLabels }: Filter): boolean {
  return namespaces !== undefined || namespaceLabels !== undefined;
}

/** The operator's namespaces apply wherever no others are listed. */
export function selectionFor(
  { kind, filter }: Pick<DeclaredSource, "kind" | "filter">,
  operatorNamespaces: readonly string[] | undefined,
): Selection {
  return selectionOf(kind, { ...filter, namespaces: filter.namespaces ?? operatorNamespaces });
}
