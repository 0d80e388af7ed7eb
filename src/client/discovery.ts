import { ignore, quote, sleep } from "../base/index.ts";
import { parseText } from "../json/index.ts";
import {
  defineKind,
  groupOf,
  resourceName,
  type Kind,
  type UnknownObject,
} from "../resource/index.ts";
import { ApiError } from "./api-error.ts";
import { badResponse, type Connection } from "./connection.ts";

interface Served extends Kind {
  readonly singular: string;
  readonly shortNames: readonly string[];
  readonly hasScale: boolean;
  readonly verbs: readonly string[];
}

interface Catalogue {
  /** The core group first, then the server's order of preference. */
  readonly served: readonly Served[];
  readonly brokenGroups: readonly string[];
}

interface RootDocument {
  items?: { metadata?: { name?: string }; versions?: AggregatedVersion[] }[];
  versions?: string[];
  groups?: { versions: { groupVersion: string }[] }[];
}

interface AggregatedVersion {
  version: string;
  freshness?: string;
  resources?: {
    resource: string;
    singularResource?: string;
    shortNames?: string[];
    scope: Kind["scope"];
    responseKind?: { kind?: string };
    verbs?: string[];
    subresources?: { subresource: string }[];
  }[];
}

interface LegacyResource {
  name: string;
  singularName?: string;
  shortNames?: string[];
  namespaced: boolean;
  verbs?: string[];
  kind: string;
}

const aggregated =
  "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
const maxAgeMs = 30_000;
const minIntervalMs = 500;

/** Which kinds the server has. A group that is broken costs only its own kinds. */
export class Discovery {
  readonly #connection: Connection;
  #latest: { catalogue: Catalogue; startedAt: number } | undefined;
  /** A refresh that has not sent its requests yet. Callers can share it, as it will see any new CRD. */
  #upcoming: Promise<Catalogue> | undefined;
  #lastStartAt = -Infinity;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async resolve(name: string, apiVersion: string | undefined): Promise<Kind<UnknownObject>> {
    return defineKind(await this.#find(name, apiVersion));
  }

  async hasScale({ kind, apiVersion }: Kind): Promise<boolean> {
    return (await this.#find(kind, apiVersion)).hasScale;
  }

  /** The kind in each API version that serves it now, the preferred one first. It rejects if that cannot be told. */
  async versionsOf(type: Pick<Kind, "apiVersion" | "kind">): Promise<Kind[]> {
    const { served, brokenGroups } = await (this.#upcoming ??= this.#refresh());
    const group = groupOf(type);
    const versions = served.filter((each) => each.kind === type.kind && groupOf(each) === group);
    const broken = brokenGroups.find((apiVersion) => groupOf({ apiVersion }) === group);
    if (versions.length > 0 || broken === undefined) return versions.map(defineKind);
    throw new ApiError(`The API ${broken} did not answer`, {
      code: 503,
      reason: "ServiceUnavailable",
      verb: "get",
      resource: type.kind,
    });
  }

  /** Each kind that is served now and has these verbs, in its preferred API version. */
  async kindsWith(verbs: readonly string[]): Promise<Kind[]> {
    const { served } = await (this.#upcoming ??= this.#refresh());
    const byName = new Map(served.toReversed().map((kind) => [resourceName(kind), kind]));
    return [...byName.values()]
      .filter((kind) => verbs.every((verb) => kind.verbs.includes(verb)))
      .map(defineKind);
  }

  async #find(name: string, apiVersion: string | undefined): Promise<Served> {
    const latest = this.#latest;
    const isFresh = latest && this.#connection.clock.now() - latest.startedAt <= maxAgeMs;
    const known = isFresh ? find(latest.catalogue, name, apiVersion) : undefined;
    if (known !== undefined) return known;

    const catalogue = await (this.#upcoming ??= this.#refresh());
    const found = find(catalogue, name, apiVersion);
    if (found !== undefined) return found;
    const broken = catalogue.brokenGroups.join(", ");
    throw new ApiError(
      `The server has no kind named ${quote(name)}${apiVersion ? ` in ${quote(apiVersion)}` : ""}. ` +
        "See `kubectl api-resources`, or install its CRD" +
        (broken && `. These APIs did not answer: ${broken}`),
      { code: 404, reason: "KindNotServed", verb: "get", resource: name },
    );
  }

  async #refresh(): Promise<Catalogue> {
    const { clock } = this.#connection;
    const waitMs = this.#lastStartAt + minIntervalMs - clock.now();
    await (waitMs > 0 ? sleep(waitMs, { clock, signal: this.#connection.closed }) : undefined);
    this.#upcoming = undefined;
    const startedAt = clock.now();
    this.#lastStartAt = startedAt;
    const parts = await Promise.all([this.#readRoot("/api"), this.#readRoot("/apis")]);
    this.#latest = { catalogue: join(parts), startedAt };
    return this.#latest.catalogue;
  }

  async #readRoot(root: string): Promise<Catalogue> {
    const { items, versions = [], groups = [] } = await this.#get<RootDocument>(root, aggregated);
    if (items !== undefined) {
      return join(
        items.flatMap(({ metadata, versions: offered = [] }) =>
          offered.map((version) => fromAggregated(metadata?.name, version)),
        ),
      );
    }
    const grouped = groups.flatMap((group) => group.versions.map((each) => each.groupVersion));
    const apiVersions = [...versions, ...grouped];
    return join(await Promise.all(apiVersions.map((each) => this.#readLegacy(root, each))));
  }

  async #readLegacy(root: string, apiVersion: string): Promise<Catalogue> {
    const path = `${root}/${apiVersion}`;
    const document = await this.#get<{ resources?: LegacyResource[] }>(path).catch(ignore);
    const served = (document?.resources ?? [])
      .filter(({ name }) => !name.includes("/"))
      .map(({ name, kind, namespaced, singularName = "", shortNames = [], verbs = [] }): Served => {
        const scope = namespaced ? "Namespaced" : "Cluster";
        const hasScale = document!.resources!.some((each) => each.name === `${name}/scale`);
        return {
          apiVersion,
          kind,
          plural: name,
          scope,
          singular: singularName,
          shortNames,
          hasScale,
          verbs,
        };
      });
    return { served, brokenGroups: document ? [] : [apiVersion] };
  }

  async #get<T>(path: string, accept?: string): Promise<T> {
    const action = { verb: "get", target: path } as const;
    const { body } = await this.#connection.send({ action, accept });
    try {
      return parseText(body.toString()) as T;
    } catch (error) {
      throw badResponse(action, error);
    }
  }
}

function fromAggregated(group: string | undefined, offered: AggregatedVersion): Catalogue {
  const apiVersion = group ? `${group}/${offered.version}` : offered.version;
  const served = (offered.resources ?? []).flatMap((resource) => {
    const { resource: plural, scope, singularResource: singular = "", shortNames = [] } = resource;
    const kind = resource.responseKind?.kind;
    const hasScale =
      resource.subresources?.some(({ subresource }) => subresource === "scale") ?? false;
    const { verbs = [] } = resource;
    return kind ? [{ apiVersion, kind, plural, scope, singular, shortNames, hasScale, verbs }] : [];
  });
  return { served, brokenGroups: offered.freshness === "Stale" ? [apiVersion] : [] };
}

function join(parts: readonly Catalogue[]): Catalogue {
  return {
    served: parts.flatMap((part) => part.served),
    brokenGroups: parts.flatMap((part) => part.brokenGroups),
  };
}

/** Also takes kubectl's qualified forms: `deployments.apps` and `deployments.v1.apps`. */
function find(
  { served }: Catalogue,
  text: string,
  apiVersion: string | undefined,
): Served | undefined {
  const [name, ...rest] = text.trim().toLowerCase().split(".");
  const qualifier = rest.join(".");
  const candidates = served.filter((kind) => {
    const group = groupOf(kind);
    const qualifiers = ["", group, `${kind.apiVersion.slice(group.length + 1)}.${group}`];
    return qualifiers.includes(qualifier) && (!apiVersion || kind.apiVersion === apiVersion);
  });
  return (
    candidates.find(({ kind }) => kind.toLowerCase() === name) ??
    candidates.find(({ plural }) => plural === name) ??
    candidates.find(({ singular }) => singular === name && name !== "") ??
    candidates.find(({ shortNames }) => shortNames.some((short) => short === name))
  );
}
