import { freezeTree, isSameData } from "../../base/index.ts";
import { parseText, type RoundedIntegers } from "../../json/index.ts";
import type {
  Kind,
  KubeObject,
  Labels,
  ObjectReference,
  OwnerReference,
} from "../../resource/index.ts";
import { membersOf, sizeOf, type Content, type Packer } from "./content.ts";

/** What keys, triggers and indexes need, so that none of them has to parse an object. */
interface Header {
  readonly kind: Kind;
  /** `namespace/name`, or the name alone. */
  readonly key: string;
  readonly namespace: string | undefined;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation: number | undefined;
  readonly isDeleting: boolean;
  readonly labels: Labels | undefined;
  readonly owners: readonly Readonly<OwnerReference>[] | undefined;
  readonly finalizers: readonly string[] | undefined;
  /** For a child of Keelson's that no owner reference leads away from: the identity of its owner. */
  readonly claimant?: string | undefined;
}

/** What the entries of one informer share. */
export interface EntrySource {
  readonly packer: Packer;
  readonly rounded: RoundedIntegers;
}

interface KeptContent {
  readonly content: Content;
  readonly managed: Content | undefined;
  readonly source: EntrySource;
}

const repeatWithinReads = 1_000;
/** Counts the reads of all entries. */
let reads = 0;

/** One resourceVersion of one object. It never changes, so a reader may hold it for as long as it likes. */
export class Entry implements Header {
  readonly kind: Kind;
  readonly key: string;
  readonly namespace: string | undefined;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation: number | undefined;
  readonly isDeleting: boolean;
  readonly labels: Labels | undefined;
  readonly owners: readonly Readonly<OwnerReference>[] | undefined;
  readonly finalizers: readonly string[] | undefined;
  readonly claimant: string | undefined;
  /** What an informer with a projection keeps in place of the object. */
  readonly projected: unknown;
  readonly #content: Content | undefined;
  readonly #managed: Content | undefined;
  readonly #source: EntrySource | undefined;
  #shared: WeakRef<KubeObject> | undefined;
  #lastRead = -repeatWithinReads;

  constructor(header: Header, kept: KeptContent | { projected: unknown }) {
    this.kind = header.kind;
    this.key = header.key;
    this.namespace = header.namespace;
    this.uid = header.uid;
    this.resourceVersion = header.resourceVersion;
    this.generation = header.generation;
    this.isDeleting = header.isDeleting;
    this.labels = header.labels;
    this.owners = header.owners;
    this.finalizers = header.finalizers;
    this.claimant = header.claimant;
    this.#content = "content" in kept ? kept.content : undefined;
    this.#managed = "content" in kept ? kept.managed : undefined;
    this.#source = "content" in kept ? kept.source : undefined;
    this.projected = "content" in kept ? undefined : kept.projected;
  }

  get name(): string {
    return this.namespace === undefined ? this.key : this.key.slice(this.namespace.length + 1);
  }

  get reference(): ObjectReference & { readonly uid: string } {
    const { kind, namespace, name, uid } = this;
    return { apiVersion: kind.apiVersion, kind: kind.kind, namespace, name, uid };
  }

  /** The length of the object's JSON, near enough to size a batch. */
  get size(): number {
    return this.#content === undefined ? 0 : sizeOf(this.#content);
  }

  /** The object, or with `only` an object that has at least those members of it. */
  json(only?: readonly string[]): string {
    const { apiVersion, kind } = this.kind;
    const rest =
      only === undefined ? `,${this.#bytes().toString()}` : membersOf(this.#bytes(), only);
    return `{"apiVersion":"${apiVersion}","kind":"${kind}"${rest}`;
  }

  /**
   * The frozen object. An object that is shared with later readers outlives the young generation,
   * so that is done only for one that is read again soon: most are read once for each change.
   */
  read(): KubeObject {
    const isRepeat = reads - this.#lastRead < repeatWithinReads;
    this.#lastRead = ++reads;
    return isRepeat ? this.share() : (this.#shared?.deref() ?? this.#parse());
  }

  /** The same object for all readers, until the collector finds that none of them holds it. */
  share(): KubeObject {
    let object = this.#shared?.deref();
    if (object === undefined) this.#shared = new WeakRef((object = this.#parse()));
    return object;
  }

  /** They are kept only for a child that `ctx.apply` has made, whose next apply needs them. */
  managedFields(): Record<string, unknown>[] | undefined {
    const member = this.#managed && this.#source?.packer.unpack(this.#managed).toString();
    return member
      ? (parseText(member.slice(member.indexOf("["), member.lastIndexOf("]") + 1)) as never)
      : undefined;
  }

  /** If true, every query matches both entries or neither. Comparing references is enough for most
   * updates, since the entry factory shares equal labels and owners. */
  hasSameIndexFields(other: Entry): boolean {
    return (
      this.labels === other.labels &&
      this.owners === other.owners &&
      this.claimant === other.claimant &&
      this.key === other.key
    );
  }

  /** The content counts too: after an etcd restore, a resourceVersion can be issued a second time. */
  isSameAs(other: Entry): boolean {
    if (this.uid !== other.uid || this.resourceVersion !== other.resourceVersion) return false;
    if (this.#content === undefined || other.#content === undefined) {
      return this.#content === other.#content && isSameData(this.projected, other.projected);
    }
    if (this.#content === other.#content && this.#source === other.#source) return true;
    // Equal bytes get another code once the dictionary has grown.
    return Buffer.from(this.#bytes()).equals(other.#bytes());
  }

  #parse(): KubeObject {
    const json = this.json();
    let isRounded = false;
    const object = freezeTree(parseText(json) as KubeObject, () => (isRounded = true));
    if (isRounded) this.#source?.rounded.note(json);
    return object;
  }

  /** They are valid until any entry's are asked for. */
  #bytes(): Buffer {
    if (this.#content === undefined) throw new Error(`The object ${this.key} was not kept`);
    return this.#source!.packer.unpack(this.#content);
  }
}

/** Orders by namespace and then by name. */
export function compareEntries(
  a: Pick<Header, "namespace" | "key">,
  b: Pick<Header, "namespace" | "key">,
): number {
  if (a.namespace !== b.namespace) return (a.namespace ?? "") < (b.namespace ?? "") ? -1 : 1;
  return a.key < b.key ? -1 : Number(a.key !== b.key);
}
