import { isRecord, isSameData, quote } from "../../base/index.ts";
import type { Draft, ObjectMeta } from "../../resource/index.ts";
import { toCrd } from "../crd.ts";
import type { Resource } from "../define-resource.ts";
import type { JsonSchema } from "../json-schema.ts";
import { isMadeOf, lossOf, restored, type Loss } from "./losses.ts";
import { pruned } from "./prune.ts";
import { conversionAnnotation, readSaved, savedText, type JsonCodec } from "./saved.ts";
import { otherVersionsOf, type VersionOptions } from "./with-version.ts";

/** What differs between the versions of an object. */
interface Content {
  readonly spec?: unknown;
  readonly status?: unknown;
}

type Converted = Content & {
  readonly apiVersion: string;
  readonly metadata?: Draft<ObjectMeta> | undefined;
};

export interface ConversionOptions {
  readonly to: string;
  readonly json: JsonCodec;
  /** Told of a loss that could not be avoided. The text holds nothing of the object. */
  readonly onProblem: (problem: string) => void;
}

interface Step {
  readonly from: string;
  readonly to: string;
}

/** Converts the objects of one resource among its API versions, through the hub. */
export class Converter {
  readonly #hub: string;
  readonly #others: ReadonlyMap<string, VersionOptions>;
  readonly #schemas: ReadonlyMap<string, JsonSchema>;

  constructor(resource: Resource) {
    const { group, versions } = toCrd(resource).spec;
    this.#hub = resource.apiVersion;
    this.#others = new Map(
      otherVersionsOf(resource).map((each) => [each.resource.apiVersion, each]),
    );
    this.#schemas = new Map(
      versions.map(({ name, schema }) => {
        const { spec = {}, status = {} } = (schema.openAPIV3Schema as JsonSchema).properties ?? {};
        return [`${group}/${name}`, { type: "object", properties: { spec, status } }];
      }),
    );
  }

  /** The object may be partial, and is never validated. It throws if a converter does. */
  convert(object: Converted, { to, json, onProblem }: ConversionOptions): Converted {
    const { apiVersion, metadata, spec, status, ...rest } = object;
    const unknown = [apiVersion, to].find((each) => !this.#schemas.has(each));
    if (unknown !== undefined)
      throw new UnknownVersionError(`This release of the operator does not know ${quote(unknown)}`);
    if (apiVersion === to) return object;

    const { [conversionAnnotation]: text, ...others } = (metadata?.annotations ?? {}) as Record<
      string,
      string
    >;
    const saved = readSaved(text, json);
    if (saved === undefined)
      onProblem(`Its annotation ${conversionAnnotation} is garbled, and is ignored`);
    const lost = new Map(
      Object.entries(saved?.lost ?? {}).filter(([version]) => this.#schemas.has(version)),
    );

    const hub = this.#hub;
    let content = pruned({ spec, status }, this.#schemas.get(apiVersion)!) as Content;
    if (apiVersion !== hub) {
      content = this.#step(content, { from: apiVersion, to: hub, lost });
      content = this.#fromEarlierHub(content, { earlier: saved?.hub ?? hub, lost });
    }
    if (to !== hub) content = this.#step(content, { from: hub, to, lost });

    if (lost.size > 0) {
      const next = savedText({ hub: this.#hub, lost: Object.fromEntries(lost) }, { json, others });
      if (next === undefined)
        onProblem(
          `What ${to} cannot hold is too large for an annotation, so a write in that version loses it`,
        );
      else others[conversionAnnotation] = next;
    }
    // The server demands metadata of the result, even of a partial object that has none.
    const kept = Object.keys(others).length > 0 ? others : undefined;
    return {
      ...rest,
      apiVersion: to,
      metadata: { ...metadata, annotations: kept },
      ...content,
    };
  }

  /** What was saved when another version was the hub can reach the present one only by way of that version. */
  #fromEarlierHub(
    content: Content,
    { earlier, lost }: { earlier: string; lost: Map<string, readonly Loss[]> },
  ): Content {
    const losses = lost.get(earlier);
    if (losses === undefined || !this.#others.has(earlier)) return content;
    const [down, up] = [
      { from: this.#hub, to: earlier, lost },
      { from: earlier, to: this.#hub, lost },
    ];
    lost.delete(earlier);
    const plain = this.#step(content, down);
    return this.#step(withRestored(plain, { losses, schema: this.#schemas.get(earlier)! }), up);
  }

  /** Between the hub and another version. It uses up what was lost of `to`, and saves what is lost of `from`. */
  #step(
    content: Content,
    { from, to, lost }: Step & { lost: Map<string, readonly Loss[]> },
  ): Content {
    const goBack = (each: unknown): Content => {
      try {
        return this.#plain(each as Content, { from: to, to: from });
      } catch {
        // The object must stay readable in this direction. All of it is then saved.
        return {};
      }
    };
    const schema = this.#schemas.get(to)!;
    const result = mended(this.#plain(content, { from, to }), {
      losses: lost.get(to) ?? [],
      source: content,
      sourceSchema: this.#schemas.get(from)!,
      goBack,
      schema,
    });
    lost.delete(to);

    // The server may fill in defaults before the result comes back, which is no edit by a client.
    const [plain, defaulted] = [result, pruned(result, schema, { withDefaults: true })].map(
      (each) => lossOf(content, goBack(each)),
    );
    const losses = (isSameData(plain, defaulted) ? [plain] : [plain, defaulted]).filter(
      (loss) => loss !== undefined,
    );
    if (losses.length > 0) lost.set(from, losses);
    else lost.delete(from);
    return result;
  }

  #plain({ spec, status }: Content, { from, to }: Step): Content {
    const direction = to === this.#hub ? "up" : "down";
    const version = this.#others.get(to === this.#hub ? from : to)!;
    const convert = (name: "spec" | "status", part: unknown): unknown => {
      const converters = version[name];
      if (part === undefined || converters === undefined) return part;
      const result: unknown = converters[direction](structuredClone(part) as never);
      if (!isRecord(result) || result instanceof Promise)
        throw new TypeError(
          `${name}.${direction} of ${version.resource.apiVersion} must return an object at once`,
        );
      return JSON.parse(JSON.stringify(result));
    };
    const { conditions, ...fields } = isRecord(status) ? status : {};
    const converted = {
      spec: convert("spec", spec),
      status:
        status === undefined ? undefined : { ...(convert("status", fields) as object), conditions },
    };
    return pruned(converted, this.#schemas.get(to)!) as Content;
  }
}

export class UnknownVersionError extends Error {}

interface Mending {
  readonly losses: readonly Loss[];
  /** What was converted. */
  readonly source: Content;
  readonly sourceSchema: JsonSchema;
  readonly goBack: (content: unknown) => Content;
  readonly schema: JsonSchema;
}

function withRestored(
  plain: Content,
  { losses, schema }: Pick<Mending, "losses" | "schema">,
): Content {
  try {
    return pruned(losses.reduce(restored, plain as unknown), schema) ?? plain;
  } catch {
    // Anybody who can write the object can write anything into the annotation.
    return plain;
  }
}

/** Restores what was lost, except a field that would overrule a client's edit of another. */
function mended(
  plain: Content,
  { losses, source, sourceSchema, goBack, schema }: Mending,
): Content {
  if (losses.length === 0) return plain;
  const whole = withRestored(plain, { losses, schema });
  const defaulted = (each: Content): unknown => pruned(each, sourceSchema, { withDefaults: true });
  const meant = [source, goBack(plain)].map(defaulted);
  const agrees = (each: Content): boolean => isMadeOf(defaulted(goBack(each)), meant);
  if (agrees(whole)) return whole;

  let result = plain;
  for (const part of ["spec", "status"] as const) {
    for (const name of Object.keys({ ...(plain[part] as object), ...(whole[part] as object) })) {
      const value = (whole[part] as Record<string, unknown> | undefined)?.[name];
      const next = pruned(
        { ...result, [part]: { ...(result[part] as object), [name]: value } },
        schema,
      ) as Content;
      if (agrees(next)) result = next;
    }
  }
  return result;
}
