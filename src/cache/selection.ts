import {
  checkDnsLabel,
  checkName,
  parseFieldSelector,
  parseLabelSelector,
  type FieldRequirement,
  type FieldSelector,
  type Kind,
  type LabelRequirement,
  type LabelSelector,
} from "../resource/index.ts";

/** Which objects of a kind. All that is given must hold. */
export interface SelectionOptions {
  readonly labels?: LabelSelector | undefined;
  readonly fields?: FieldSelector | undefined;
  /** One watch for each, so Roles in those namespaces are enough. Default: all namespaces. */
  readonly namespaces?: readonly string[] | undefined;
  /** The namespaces with these labels, followed live. */
  readonly namespaceLabels?: LabelSelector | undefined;
}

export const selectionOptionNames = ["labels", "fields", "namespaces", "namespaceLabels"] as const;

/** Checked options. */
export interface Filter {
  readonly labels: readonly LabelRequirement[];
  readonly fields: readonly FieldRequirement[];
  readonly names: readonly string[] | undefined;
  readonly namespaces: readonly string[] | undefined;
  readonly namespaceLabels: readonly LabelRequirement[] | undefined;
  readonly metadataOnly: boolean;
  readonly keepsManagedFields?: boolean | undefined;
}

export interface Selection extends Filter {
  readonly kind: Kind;
}

export function parseFilter(
  options: SelectionOptions & {
    readonly names?: readonly string[] | undefined;
    readonly metadataOnly?: boolean | undefined;
  },
): Filter {
  const { labels, fields, names, namespaces, namespaceLabels, metadataOnly = false } = options;
  return {
    labels: parseLabelSelector(labels),
    fields: parseFieldSelector(fields),
    names: checkList(names, "names")?.map((name) => checkName(name, "An item of names")),
    namespaces: checkNamespaces(namespaces),
    namespaceLabels:
      namespaceLabels === undefined ? undefined : parseLabelSelector(namespaceLabels),
    metadataOnly,
  };
}

export function checkNamespaces(namespaces: readonly string[] | undefined): string[] | undefined {
  return checkList(namespaces, "namespaces")?.map((name) => checkDnsLabel(name, "A namespace"));
}

function checkList(list: readonly string[] | undefined, option: string): string[] | undefined {
  if (list === undefined) return undefined;
  // An empty list could mean all or none, and a wrong guess at either is harmful.
  if (!Array.isArray(list) || list.length === 0 || list.length > 10_000) {
    throw new TypeError(
      `${option} must be a list of 1 to 10,000 names. Leave it out to select all`,
    );
  }
  return [...new Set<string>(list)];
}

/** Namespaces mean nothing for a cluster-scoped kind. */
export function selectionOf(kind: Kind, filter: Filter): Selection {
  const everywhere = kind.scope === "Cluster" && {
    namespaces: undefined,
    namespaceLabels: undefined,
  };
  return { ...filter, ...everywhere, kind };
}

/** Whether an object can leave the selection without being deleted. */
export function canLeave({ labels, fields, namespaceLabels }: Filter): boolean {
  return labels.length > 0 || fields.length > 0 || namespaceLabels !== undefined;
}
