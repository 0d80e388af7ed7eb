import { freezeTree, isRecord, RecentMap, toJson } from "../../base/index.ts";
import { JsonCursor, parseText, RawObject, RoundedIntegers } from "../../json/index.ts";
import {
  appliedPrefix,
  claimantOf,
  controllerOf,
  isConfidential,
  ownerLabel,
  type Kind,
  type KubeObject,
  type Labels,
  type OwnerReference,
} from "../../resource/index.ts";
import { DictionaryPacker, plainPacker, type Content } from "./content.ts";
import { Entry, type EntrySource } from "./entry.ts";

/** kubectl keeps the whole object here, a Secret's data included. */
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration";

const appliedKeyStart = `"${appliedPrefix}`;

/** Makes the entries of one informer. Objects with equal labels or owners share one copy. */
export class EntryFactory {
  readonly #kind: Kind;
  readonly #isMetadataOnly: boolean;
  readonly #keepsManagedFields: boolean;
  readonly #source: EntrySource;
  readonly #parsed = new RecentMap<string, unknown>(4_096);
  readonly #namespaces = new RecentMap<string, string>(512);

  constructor(
    kind: Kind,
    options: {
      metadataOnly?: boolean | undefined;
      keepsManagedFields?: boolean | undefined;
      rounded?: RoundedIntegers | undefined;
    },
  ) {
    const { metadataOnly = false, rounded = new RoundedIntegers() } = options;
    this.#kind = kind;
    this.#isMetadataOnly = metadataOnly;
    this.#keepsManagedFields = options.keepsManagedFields ?? false;
    // A Secret's data would outlive the Secret in a dictionary's samples.
    this.#source = { packer: isConfidential(kind) ? plainPacker : new DictionaryPacker(), rounded };
  }

  /** Tells how many objects are kept, since a dictionary pays only with enough of them. */
  expectObjects(objects: number): void {
    this.#source.packer.expectObjects(objects);
  }

  fromWire(raw: RawObject): Entry {
    if (raw.name === "") throw new Error("it has no name");
    return this.#isMetadataOnly ? this.fromObject(raw.parse() as KubeObject) : this.#create(raw);
  }

  fromObject(object: KubeObject): Entry {
    const json = toJson(this.#isMetadataOnly ? metadataOf(object) : object);
    return this.#create(new RawObject(new JsonCursor(Buffer.from(json))));
  }

  #create(raw: RawObject): Entry {
    const { name } = raw;
    const namespace = raw.namespace === "" ? undefined : this.#namespace(raw.namespace);
    const owners = this.#parse<OwnerReference[]>(raw.ownersJson, isListOfRecords);
    const isLabelled = raw.labelsJson?.includes(ownerLabel) ?? false;
    const isControlled = controllerOf(owners) !== undefined;
    const { bytes, annotationsStart, annotationsEnd } = raw;
    const isChild = bytes
      .toString("latin1", annotationsStart, annotationsEnd)
      .includes(appliedKeyStart);
    const header = {
      kind: this.#kind,
      key: namespace === undefined ? name : [namespace, name].join("/"),
      namespace,
      uid: raw.uid,
      resourceVersion: raw.resourceVersion,
      generation: raw.generation,
      isDeleting: raw.isDeleting,
      labels: this.#parse<Labels>(raw.labelsJson, isRecord),
      owners,
      finalizers: this.#parse<string[]>(raw.finalizersJson, Array.isArray),
      claimant:
        isChild && (isLabelled || !isControlled)
          ? claimantOf(
              parseText(bytes.toString("utf8", annotationsStart, annotationsEnd)) as Record<
                string,
                string
              >,
              namespace,
            )
          : undefined,
    };
    const source = this.#source;
    return new Entry(header, {
      content: source.packer.pack(
        this.#keepsManagedFields
          ? {
              bytes: raw.bytes,
              contentStart: raw.contentStart,
              managedStart: 0,
              managedEnd: 0,
              end: raw.end,
            }
          : raw,
      ),
      managed: isChild ? this.#managedOf(raw) : undefined,
      source,
    });
  }

  #managedOf(raw: RawObject): Content | undefined {
    const { bytes, managedStart: contentStart, managedEnd: end } = raw;
    if (end === 0) return undefined;
    return this.#source.packer.pack({ bytes, contentStart, managedStart: 0, managedEnd: 0, end });
  }

  #namespace(name: string): string {
    const shared = this.#namespaces.get(name);
    if (shared === undefined) this.#namespaces.set(name, name);
    return shared ?? name;
  }

  #parse<T>(json: string | undefined, isValid: (value: unknown) => boolean): T | undefined {
    if (json === undefined || json === "null") return undefined;
    let value = this.#parsed.get(json);
    if (value === undefined) {
      value = freezeTree(parseText(json));
      if (json.length <= 1_024) this.#parsed.set(json, value);
    }
    if (!isValid(value)) throw new Error("its metadata is malformed");
    return value as T;
  }
}

function isListOfRecords(value: unknown): boolean {
  return Array.isArray(value) && value.every(isRecord);
}

function metadataOf({ metadata }: KubeObject): object {
  const { [lastApplied]: _dropped, ...others } = metadata.annotations ?? {};
  const annotations = Object.keys(others).length > 0 ? others : undefined;
  return { metadata: { ...metadata, annotations, managedFields: undefined } };
}
