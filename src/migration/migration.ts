import {
  callAll,
  messageOf,
  sleep,
  type Clock,
  type Logger,
  type Metrics,
  type MetricSpec,
} from "../base/index.ts";
import { isApiError, type ApiClient } from "../client/index.ts";
import { maintain, type Cluster } from "../cluster/index.ts";
import { toCrd, type Resource } from "../crd/index.ts";
import type { RawObject } from "../json/index.ts";
import { CustomResourceDefinition } from "../kinds/index.ts";
import {
  formatKey,
  resourceName,
  type KubeObject,
  type ManagedFieldsEntry,
  type ObjectKey,
} from "../resource/index.ts";

export interface MigrationHost {
  /** Whether another install of the operator converts the kind, and so is the one to migrate it. */
  readonly isConvertedElsewhere: (crd: CustomResourceDefinition) => boolean;
  readonly cluster: Cluster;
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly metrics: Metrics;
  readonly signal: AbortSignal;
}

/** On the CRD, as `<generation> <key>`: how far a migration has got. It is stored in clusters. */
const cursorAnnotation = "keelson.dev/migrated-through";
/** Until every API server has seen a new storage version, a write may still store the old one. */
const settleMs = 5_000;
const objectsPerStep = 100;

type Step = "storage" | "managedFields";
type Listed = ObjectKey & {
  readonly resourceVersion: string;
  readonly managedFields: ManagedFieldsEntry[] | undefined;
};

/** Why the installed CRD is not one to migrate for, if it is not. */
function reasonToWait(
  crd: CustomResourceDefinition,
  { resource, host }: { resource: Resource; host: MigrationHost },
): string | undefined {
  const ours = toCrd(resource).spec.versions;
  const names = [
    ...crd.spec.versions.map(({ name }) => name),
    ...(crd.status?.storedVersions ?? []),
  ];
  const unknown = names.find((name) => !ours.some((each) => each.name === name));
  const storage = ours.find((each) => each.storage)!.name;
  if (unknown !== undefined)
    return `the installed CRD has the version ${unknown}, which this release does not know`;
  if (!crd.spec.versions.some((each) => each.storage && each.name === storage))
    return `this release stores ${storage} and the installed CRD does not, which is expected during a rollout`;
  if (crd.spec.conversion?.strategy !== "Webhook")
    return "the installed CRD has no conversion webhook";
  return host.isConvertedElsewhere(crd) ? "another install converts it" : undefined;
}

/** Brings stored objects to the storage version, and rids them of unserved versions, so that those can be removed. */
export class Migration {
  readonly #resource: Resource;
  readonly #host: MigrationHost;
  readonly #client: ApiClient;
  readonly #key: ObjectKey;
  readonly #count: Record<Step, (value: number) => void>;
  /** The CRD's UID and generation for which the last outcome holds. */
  #settledFor: string | undefined;
  #lastReason: string | undefined;
  #isPending = true;
  #remaining = 0;

  constructor(resource: Resource, host: MigrationHost) {
    const name = resourceName(resource);
    const spec: MetricSpec = {
      name: "keelson_migrated_objects_total",
      help: "Objects that a migration has written.",
      type: "counter",
      labels: ["resource", "step"],
    };
    this.#resource = resource;
    this.#host = { ...host, logger: host.logger.child({ resource: name }) };
    this.#client = host.client.with({ signal: host.signal });
    this.#key = { name };
    const counter = (step: Step) => host.metrics.instrument(spec, { resource: name, step });
    this.#count = { storage: counter("storage"), managedFields: counter("managedFields") };
  }

  async run(): Promise<void> {
    const { name } = this.#key;
    const gauge = (metric: string, help: string, read: () => number): (() => void) =>
      this.#host.metrics.collect(
        { name: metric, help, type: "gauge", labels: ["resource"] },
        () => [[{ resource: name }, read()]],
      );
    const stopMetrics = callAll([
      gauge(
        "keelson_migration_pending",
        "1 until stored objects are known to need no old version.",
        () => Number(this.#isPending),
      ),
      gauge(
        "keelson_migration_remaining_objects",
        "Objects that the present step has yet to write.",
        () => this.#remaining,
      ),
    ]);
    const followed = [{ kind: CustomResourceDefinition, name }];
    await maintain({
      ...this.#host,
      what: `The migration of ${name}`,
      followed,
      maxBackoffMs: 300_000,
      work: () => this.#migrate(),
    }).done;
    stopMetrics();
  }

  async #migrate(): Promise<undefined> {
    const { logger, clock, signal } = this.#host;
    const crd = await this.#client.get(CustomResourceDefinition, this.#key);
    const state =
      crd && `${crd.metadata.uid} ${crd.metadata.generation} ${crd.status?.storedVersions?.join()}`;
    if (crd === undefined || state === this.#settledFor) return;

    this.#isPending = true;
    const reason = reasonToWait(crd, { resource: this.#resource, host: this.#host });
    if (reason !== undefined) {
      if (reason !== this.#lastReason)
        logger.warn(`Stored objects are not migrated, since ${reason}`);
      this.#lastReason = reason;
      return;
    }
    const storage = crd.spec.versions.find((each) => each.storage)!.name;
    const unserved = crd.spec.versions
      .filter(({ served }) => !served)
      .map(({ name }) => `${crd.spec.group}/${name}`);
    const isStoredOtherwise = crd.status?.storedVersions?.some((name) => name !== storage);
    if (isStoredOtherwise || unserved.length > 0) await sleep(settleMs, { clock, signal });
    if (isStoredOtherwise) await this.#rewrite(crd, storage);
    if (unserved.length > 0) await this.#pruneManagers(unserved);
    this.#settledFor = `${crd.metadata.uid} ${crd.metadata.generation} ${storage}`;
    this.#isPending = false;
  }

  async #rewrite(crd: CustomResourceDefinition, storage: string): Promise<void> {
    const { generation, annotations } = crd.metadata;
    const prefix = `${generation} `;
    const saved = annotations?.[cursorAnnotation];
    const cursor = saved?.startsWith(prefix) ? saved.slice(prefix.length) : "";
    const note = async (value: string | null): Promise<CustomResourceDefinition> => {
      const now = await this.#client.patch(CustomResourceDefinition, this.#key, {
        merge: { metadata: { annotations: { [cursorAnnotation]: value } } },
      });
      if (now.metadata.generation !== generation) throw new Error("The CRD has changed meanwhile");
      return now;
    };
    // Also a check that the CRD is still the one that was read before the wait.
    await note(prefix + cursor);
    const objects = (await this.#list(() => undefined)).filter((each) => formatKey(each) > cursor);
    this.#host.logger.info({ objects: objects.length }, `Migrating stored objects to ${storage}`);
    await this.#writeEach(objects, {
      step: "storage",
      // A write that changes nothing still stores the object anew. Through the status, it meets few webhooks.
      write: ({ resourceVersion, ...key }) =>
        this.#client
          .patch(this.#resource, key, {
            merge: { metadata: { resourceVersion } },
            subresource: "status",
          })
          .catch((error: unknown) => {
            // Whoever wrote it meanwhile has stored it anew.
            if (!isApiError(error, "Conflict")) throw error;
          }),
      onProgress: (last) => note(prefix + formatKey(last)),
    });
    const { resourceVersion } = (await note(null)).metadata;
    await this.#client.patch(CustomResourceDefinition, this.#key, {
      merge: { metadata: { resourceVersion }, status: { storedVersions: [storage] } },
      subresource: "status",
    });
    this.#host.logger.info(`All objects are stored as ${storage}`);
  }

  /** Once a version has left the CRD, every apply fails on an object whose `managedFields` name it. */
  async #pruneManagers(unserved: readonly string[]): Promise<void> {
    const isOld = ({ apiVersion = "" }: ManagedFieldsEntry): boolean =>
      unserved.includes(apiVersion);
    const listed = await this.#list((raw) => {
      const entries = ((raw.parse() as KubeObject).metadata.managedFields ??
        []) as ManagedFieldsEntry[];
      if (!entries.some(isOld)) return undefined;
      const kept = entries.filter((entry) => !isOld(entry));
      // The server takes an empty list to mean no change.
      const fieldsV1 = { "f:metadata": { "f:name": {} } };
      return kept.length > 0
        ? kept
        : [
            {
              ...entries[0],
              apiVersion: this.#resource.apiVersion,
              subresource: undefined,
              fieldsV1,
            },
          ];
    });
    await this.#writeEach(
      listed.filter(({ managedFields }) => managedFields),
      {
        step: "managedFields",
        write: ({ resourceVersion, managedFields, ...key }) =>
          this.#client.patch(this.#resource, key, {
            merge: { metadata: { resourceVersion, managedFields: managedFields as never } },
          }),
      },
    );
    this.#host.logger.info(
      `No object's managedFields name ${unserved.join(" or ")}, which can now be removed`,
    );
  }

  async #list(managedFieldsOf: (raw: RawObject) => Listed["managedFields"]): Promise<Listed[]> {
    const listed: Listed[] = [];
    const onItem = (raw: RawObject): void => {
      listed.push({
        namespace: raw.namespace || undefined,
        name: raw.name,
        resourceVersion: raw.resourceVersion,
        managedFields: managedFieldsOf(raw),
      });
    };
    await this.#client
      .collection({ kind: this.#resource, metadataOnly: true })
      .list({ onItem })
      .catch((cause: unknown) => {
        if (!isApiError(cause, "Forbidden")) throw cause;
        throw new Error(
          `${cause.message}. It must cover every namespace, so run one release without namespaces, or grant list and patch cluster-wide`,
          { cause },
        );
      });
    return listed.toSorted((a, b) => (formatKey(a) < formatKey(b) ? -1 : 1));
  }

  /** One at a time, to be gentle on the server. An object that is refused does not hold back the others. */
  async #writeEach(
    objects: readonly Listed[],
    job: {
      step: Step;
      write: (object: Listed) => Promise<unknown>;
      onProgress?: (last: Listed) => Promise<unknown>;
    },
  ): Promise<void> {
    const failures: unknown[] = [];
    for (const [index, object] of objects.entries()) {
      this.#remaining = objects.length - index + failures.length;
      await job.write(object).then(
        () => this.#count[job.step](1),
        (error: unknown) => {
          if (!isApiError(error) || error.code === 0 || error.code === 429) throw error;
          if (error.reason !== "NotFound") failures.push(error);
        },
      );
      if ((index + 1) % objectsPerStep !== 0) continue;
      this.#host.logger.info(
        { step: job.step, done: index + 1, objects: objects.length },
        "Migrating",
      );
      if (failures.length === 0) await job.onProgress?.(object);
    }
    this.#remaining = failures.length;
    if (failures.length > 0)
      throw new Error(
        `${failures.length} objects were not written. The first: ${messageOf(failures[0])}`,
        { cause: failures[0] },
      );
  }
}
