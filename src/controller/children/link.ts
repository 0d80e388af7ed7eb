import type { Query } from "../../cache/index.ts";
import {
  checkName,
  controllerOf,
  formatKey,
  groupOf,
  ownerAnnotation,
  ownerLabel,
  type Draft,
  type Kind,
  type KubeObject,
  type ObjectKey,
  type ObjectMeta,
} from "../../resource/index.ts";
import { OwnershipError } from "../errors.ts";
import { stepTo, type FieldSet } from "./field-set.ts";

export interface LinkOptions {
  readonly owner: KubeObject;
  readonly kind: Kind;
  /** For children that are owned by label: the namespaces in which they are looked for. */
  readonly byLabel: { readonly namespaces: readonly string[] | undefined } | undefined;
}

type Marks = Pick<ObjectMeta, "labels" | "annotations" | "ownerReferences">;
type GivenMarks = Draft<Marks> | undefined;

/** As `Database.example.com/shop/orders`. It has no API version, which changes over an owner's life. */
export function identityOf(type: { apiVersion: string; kind: string }, key: string): string {
  return `${[type.kind, groupOf(type)].filter(Boolean).join(".")}/${key}`;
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

  /** The given metadata's fields that change when it is marked as this owner's. */
  marks(given: GivenMarks): Draft<Marks> {
    const {
      apiVersion,
      kind,
      metadata: { name, uid },
    } = this.#options.owner;
    if (this.isByLabel) {
      return {
        labels: { ...given?.labels, [ownerLabel]: uid },
        annotations: { ...given?.annotations, [ownerAnnotation]: this.#identity },
      };
    }
    const others = given?.ownerReferences?.filter((each) => each.uid !== uid) ?? [];
    return {
      ownerReferences: [
        ...others,
        { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true },
      ],
    };
  }

  /** Whether a field manager's fields include the mark. */
  isMarkedIn(fields: FieldSet | undefined): boolean {
    const metadata = fields?.["f:metadata"];
    if (this.isByLabel) return metadata?.["f:labels"]?.[`f:${ownerLabel}`] !== undefined;
    return (
      stepTo({ uid: this.#options.owner.metadata.uid }, metadata?.["f:ownerReferences"] ?? {}) !==
      undefined
    );
  }

  holds({ ownerReferences, labels }: Marks): boolean {
    const { uid } = this.#options.owner.metadata;
    return (
      controllerOf(ownerReferences)?.uid === uid || (this.isByLabel && labels?.[ownerLabel] === uid)
    );
  }

  /** Who else has the object. An earlier owner of the same name no longer counts, as it is gone. */
  rivalFor({ ownerReferences, labels, annotations }: Marks): string | undefined {
    const controller = controllerOf(ownerReferences);
    if (controller !== undefined)
      return `${controller.kind} ${controller.name} (UID ${controller.uid})`;
    const identity = labels?.[ownerLabel] && annotations?.[ownerAnnotation];
    return identity && identity !== this.#identity ? identity : undefined;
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

  get #identity(): string {
    const { owner } = this.#options;
    return identityOf(owner, formatKey(owner.metadata));
  }
}
