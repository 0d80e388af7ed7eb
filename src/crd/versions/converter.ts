import { isRecord, isSameData, quote } from "../../base/index.ts";
import { toCrd } from "../crd.ts";
import type { Resource } from "../define-resource.ts";
import type { JsonSchema } from "../json-schema.ts";
import { declaresObservedGeneration } from "../observed-generation.ts";
import { labelled, wholeVersionOf, type Converted } from "./incomplete.ts";
import { lossOf, type OnDoubt } from "./losses.ts";
import { mended, withRestored, type Content } from "./mend.ts";
import { pruned } from "./prune.ts";
import {
  conversionAnnotation,
  isConversionAnnotation,
  keptAnnotations,
  readKept,
  type JsonCodec,
  type Kept,
} from "./saved.ts";
import { witnessesOf } from "./witnesses.ts";
import { otherVersionsOf, type VersionOptions } from "./with-version.ts";

interface ConversionOptions {
  readonly to: string;
  readonly json: JsonCodec;
  /** Told of a loss that could not be avoided. The text holds nothing of the object. */
  readonly onProblem: (problem: string) => void;
  readonly onDoubt?: OnDoubt | undefined;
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
  /** The versions whose `status.observedGeneration` is the author's, and so goes through the converters. */
  readonly #declaring: ReadonlySet<string>;

  /** During a rollout the installed CRD may have fields that this release lacks, and they must not be pruned. */
  constructor(
    resource: Resource,
    installed: readonly {
      name: string;
      schema?: { openAPIV3Schema?: object | undefined } | undefined;
    }[] = [],
  ) {
    const { group, versions } = toCrd(resource).spec;
    this.#hub = resource.apiVersion;
    this.#others = new Map(
      otherVersionsOf(resource).map((each) => [each.resource.apiVersion, each]),
    );
    const resources = [resource, ...otherVersionsOf(resource).map((each) => each.resource)];
    this.#declaring = new Set(
      resources.filter(declaresObservedGeneration).map(({ apiVersion }) => apiVersion),
    );
    this.#schemas = new Map(
      versions.map(({ name, schema }) => {
        const whole =
          installed.find((each) => each.name === name)?.schema?.openAPIV3Schema ??
          schema.openAPIV3Schema;
        const { spec = {}, status = {} } = (whole as JsonSchema).properties ?? {};
        return [`${group}/${name}`, { type: "object", properties: { spec, status } }];
      }),
    );
  }

  /** The object may be partial, and is never validated. It throws if a converter does. */
  convert(object: Converted, { to, json, onProblem, onDoubt }: ConversionOptions): Converted {
    const { apiVersion, metadata, spec, status, ...rest } = object;
    const unknown = [apiVersion, to].find((each) => !this.#schemas.has(each));
    if (unknown !== undefined)
      throw new UnknownVersionError(`This release of the operator does not know ${quote(unknown)}`);
    if (apiVersion === to) return object;

    const annotations = (metadata?.annotations ?? {}) as Record<string, string>;
    const others = Object.fromEntries(
      Object.entries(annotations).filter(([key]) => !isConversionAnnotation(key)),
    );
    const saved = readKept(annotations, json);
    if (saved === undefined)
      onProblem(`Its annotation ${conversionAnnotation} is garbled, and is ignored`);
    const lost: Kept = new Map(
      [...(saved?.kept ?? [])].filter(([version]) => this.#schemas.has(version)),
    );

    const hub = this.#hub;
    let content = pruned({ spec, status }, this.#schemas.get(apiVersion)!) as Content;
    if (apiVersion !== hub) {
      content = this.#step(content, { from: apiVersion, to: hub, lost, onDoubt });
      content = this.#fromEarlierHub(content, { earlier: saved?.hub ?? hub, lost });
    }
    if (to !== hub) content = this.#step(content, { from: hub, to, lost, onDoubt });

    const saving = keptAnnotations(lost, { hub, json, others });
    if (saving === undefined)
      onProblem(
        `What ${to} cannot hold is too large for an annotation, so it cannot be written in that version`,
      );
    Object.assign(others, saving);
    // The server demands metadata of the result, even of a partial object that has none.
    const kept = Object.keys(others).length > 0 ? others : undefined;
    const result = {
      ...rest,
      apiVersion: to,
      metadata: { ...metadata, annotations: kept },
      ...content,
    };
    const wholeIn = wholeVersionOf(object) ?? (saving ? undefined : apiVersion.split("/").at(-1));
    // Back in the version that the label names, it would no longer be true.
    return labelled(result, { wholeIn: to.endsWith(`/${wholeIn}`) ? undefined : wholeIn, json });
  }

  /** The API versions of which the object's annotations hold fields. */
  versionsSavedIn({ metadata }: Converted, json: JsonCodec): string[] {
    const saved = readKept((metadata?.annotations ?? {}) as Record<string, string>, json);
    return [...(saved?.kept.keys() ?? [])].filter((version) => this.#schemas.has(version));
  }

  /** What was saved when another version was the hub can reach the present one only by way of that version. */
  #fromEarlierHub(content: Content, { earlier, lost }: { earlier: string; lost: Kept }): Content {
    const kept = lost.get(earlier);
    if (kept === undefined || !this.#others.has(earlier)) return content;
    const down = { from: this.#hub, to: earlier, lost };
    const up = { from: earlier, to: this.#hub, lost };
    lost.delete(earlier);
    const plain = this.#step(content, down);
    return this.#step(
      withRestored(plain, { ...kept, version: earlier, schema: this.#schemas.get(earlier)! }),
      up,
    );
  }

  /** Between the hub and another version. It uses up what was lost of `to`, and saves what is lost of `from`. */
  #step(
    content: Content,
    { from, to, lost, onDoubt }: Step & { lost: Kept; onDoubt?: OnDoubt | undefined },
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
    const sourceSchema = this.#schemas.get(from)!;
    const result = mended(this.#plain(content, { from, to }), {
      losses: [],
      ...lost.get(to),
      version: to,
      source: content,
      sourceSchema,
      goBack,
      schema,
      onDoubt,
    });
    lost.delete(to);

    // The server may fill in defaults before the result comes back, which is no edit by a client.
    const backs = [result, pruned(result, schema, { withDefaults: true })].map(goBack);
    const [plain, defaulted] = backs.map((back) => lossOf(content, back, sourceSchema));
    const losses = (isSameData(plain, defaulted) ? [plain] : [plain, defaulted]).filter(
      (loss) => loss !== undefined,
    );
    if (losses.length > 0)
      lost.set(from, {
        losses,
        witnesses: witnessesOf(content, backs[0], { schema: sourceSchema, path: [from] }),
      });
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
    const { conditions, ...all } = isRecord(status) ? status : {};
    const { observedGeneration, ...declared } = all;
    const fields = this.#declaring.has(from) ? all : declared;
    const carried = this.#declaring.has(from) ? {} : { observedGeneration };
    const converted = {
      spec: convert("spec", spec),
      status:
        status === undefined
          ? undefined
          : { ...carried, ...(convert("status", fields) as object), conditions },
    };
    return pruned(converted, this.#schemas.get(to)!) as Content;
  }
}

export class UnknownVersionError extends Error {}
