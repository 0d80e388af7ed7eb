import { isSameData } from "../../base/index.ts";
import type { Query } from "../../cache/index.ts";
import {
  checkName,
  controllerOf,
  formatIdentity,
  formatKey,
  formatLabelSelector,
  formatOrigin,
  identityOf,
  isKept,
  isListed,
  matchesLabels,
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  type Draft,
  type Kind,
  type KubeObject,
  type LabelRequirement,
  type Labels,
  type ObjectKey,
  type ObjectMeta,
  type OwnerReference,
} from "../../resource/index.ts";
import { OwnershipError } from "../errors.ts";

interface LinkOptions {
  readonly owner: KubeObject;
  readonly kind: Kind;
  /** For children that are owned by label: the namespaces in which they are looked for. */
  readonly byLabel: { readonly namespaces: readonly string[] | undefined } | undefined;
  readonly hub?: string | undefined;
  /** The label selector of each item of `owns` for this kind. */
  readonly selectors?: readonly (readonly LabelRequirement[])[];
}

type Marks = Pick<ObjectMeta, "labels" | "annotations" | "ownerReferences">;
type GivenMarks = Draft<Marks> | undefined;

/** A child of `ctx.applyAll` that must outlast its owner cannot have an owner reference, so it is tied by label. */
export function isLoose(metadata: GivenMarks = {}): boolean {
  return isListed(metadata) && isKept(metadata);
}

/** How the children of one kind are tied to one owner: by an owner reference, or by a label. */
export class Link {
  readonly #options: LinkOptions;

  constructor(options: LinkOptions) {
    this.#options = options;
  }

  get isByLabel(): boolean {
    return this.#options.byLabel !== undefined;
  }

  /** Finds the children in a cache. */
  get query(): Query {
    const { namespace, uid } = this.#options.owner.metadata;
    return this.isByLabel
      ? { labels: [{ key: ownerLabel, operator: "In", values: [uid] }] }
      : { namespace, ownerUid: uid };
  }

  /** The owner, as a child's `claimant` has it. */
  get identity(): string {
    const { owner } = this.#options;
    return formatIdentity(identityOf(owner, owner.metadata));
  }

  /** The given metadata's fields that change when it is marked as this owner's child at this key. */
  marks(given: GivenMarks, key: ObjectKey, loose = isLoose(given)): Draft<Marks> {
    const { uid } = this.#options.owner.metadata;
    const annotations = { ...given?.annotations, [originAnnotation]: this.#originAt(key) };
    const others = given?.ownerReferences?.filter((each) => each.uid !== uid);
    if (!this.isByLabel && !loose)
      return { annotations, ownerReferences: [...(others ?? []), this.#reference] };
    return {
      labels: { ...given?.labels, [ownerLabel]: uid },
      annotations: Object.assign(annotations, { [ownerAnnotation]: this.identity }),
      ...(loose && { ownerReferences: others }),
    };
  }

  /**
   * The given labels, with those that `owns` selects. A child without them would be in no cache, so
   * it would be neither repaired nor pruned, and a reconciler that lists first would make it again.
   */
  selectedLabels(given: Labels | undefined): Labels | undefined {
    const { kind, owner, selectors = [] } = this.#options;
    const marks: Labels = this.isByLabel ? { [ownerLabel]: owner.metadata.uid } : {};
    const isSelected = (labels: Labels | undefined): boolean =>
      selectors.some((each) => each.length === 0 || matchesLabels(each, { ...labels, ...marks }));
    if (isSelected(given)) return given;
    const completed = selectors.map((each) => withOnlyChoices(given, each)).find(isSelected);
    if (completed !== undefined) return completed;
    throw new TypeError(
      `The labels of this ${kind.kind} do not match ${selectors.map(formatLabelSelector).join(" or ")}, by which owns selects that kind. Give it such labels, or widen the selector`,
    );
  }

  /** Whether a stored child has all the marks. */
  isMarked({ metadata }: KubeObject): boolean {
    const { labels, annotations, ownerReferences } = metadata;
    if (annotations?.[originAnnotation] !== this.#originAt(metadata)) return false;
    const { uid } = this.#options.owner.metadata;
    const loose = isLoose(metadata);
    if (loose && ownerReferences?.some((each) => each.uid === uid)) return false;
    if (this.isByLabel || loose)
      return labels?.[ownerLabel] === uid && annotations[ownerAnnotation] === this.identity;
    return isSameData(controllerOf(ownerReferences), this.#reference);
  }

  keyOf(given: Partial<ObjectKey> | undefined): ObjectKey {
    const { kind, byLabel, owner } = this.#options;
    const home = owner.metadata.namespace;
    const name = checkName(given?.name, `The name of the ${kind.kind}`);
    const namespace = kind.scope === "Cluster" ? undefined : (given?.namespace ?? home);
    const isReached = byLabel
      ? (byLabel.namespaces?.includes(namespace ?? "") ?? true)
      : home === undefined || namespace === home;
    if (isReached) return { namespace, name };

    throw new OwnershipError(
      `${owner.kind} ${formatKey(owner.metadata)} cannot own ${kind.kind} ${formatKey({ namespace, name })}: ` +
        (byLabel
          ? "it would not be found again to be deleted. Add its namespace to the namespaces of that item of owns"
          : `Kubernetes honours a namespaced owner only within its own namespace. In owns, declare it as { kind: ${kind.kind}, ownedBy: "label" }`),
    );
  }

  get #reference(): OwnerReference {
    const {
      apiVersion,
      kind,
      metadata: { name, uid },
    } = this.#options.owner;
    return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
  }

  #originAt(key: ObjectKey): string {
    const { owner, kind, hub } = this.#options;
    return formatOrigin({
      hub,
      owner: identityOf(owner, owner.metadata),
      uid: owner.metadata.uid,
      child: identityOf(kind, key),
    });
  }
}

/** Adds each missing label for which the selector allows only one value. */
function withOnlyChoices(given: Labels | undefined, selector: readonly LabelRequirement[]): Labels {
  const labels = { ...given };
  for (const { key, operator, values } of selector)
    if (operator === "In" && values.length === 1) labels[key] ??= values[0]!;
  return labels;
}
