import { isSameData, messageOf, sleep, toJson, type Clock } from "../../base/index.ts";
import {
  isApiError,
  retryOnConflict,
  type Client,
  type ConflictOptions,
  type DeleteOptions,
  type JsonPatchOperation,
} from "../../client/index.ts";
import { checkJqFilters, JqFilter } from "../../jq/index.ts";
import {
  formatKey,
  isConfidential,
  type Kind,
  type ObjectKey,
  type UnknownObject,
} from "../../resource/index.ts";
import { parseYamlFile, type Field } from "../../yaml/index.ts";

interface PatchTarget {
  readonly client: Client;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly timeoutMs: number | undefined;
}

/** One checked operation of `KUBERNETES_PATCH_PATH`. */
type PatchOperation = (target: PatchTarget) => Promise<unknown>;

const addressFields = [
  "operation",
  "apiVersion",
  "kind",
  "namespace",
  "name",
  "subresource",
  "ignoreMissingObject",
  "ignoreHookError",
];
const propagation = {
  Delete: "Foreground",
  DeleteInBackground: "Background",
  DeleteNonCascading: "Orphan",
} as const;
const patchFields = {
  MergePatch: "mergePatch",
  JSONPatch: "jsonPatch",
  JQPatch: "jqFilter",
} as const;
const creations = ["Create", "CreateIfNotExists", "CreateOrUpdate"];

/** A value that may also be given as JSON or YAML text. */
function embedded(field: Field): Field {
  if (!field.isSet) field.fail("is required");
  return typeof field.value === "string"
    ? (parseYamlFile(Buffer.from(field.value), field.place)[0] ?? field.fail("is empty"))
    : field;
}

/** Hooks in other queues may be changing the same object, and the pause lets them finish. */
function pausing({ clock, signal }: PatchTarget): ConflictOptions {
  return { beforeRetry: (_error, failures) => sleep(10 * failures, { clock, signal }) };
}

/** Checks all the operations, so that a bad file makes none. */
export async function parseOperations(items: readonly Field[]): Promise<PatchOperation[]> {
  const operations = items.map((item) => {
    const type = item
      .allowOnly([...addressFields, "object", ...Object.values(patchFields)])
      .get("operation")
      .requiredText();
    if (creations.includes(type)) return creation(item, type);
    if (Object.hasOwn(propagation, type))
      return deleting(item, propagation[type as keyof typeof propagation]);
    if (Object.hasOwn(patchFields, type)) return patching(item, type as keyof typeof patchFields);
    return item
      .get("operation")
      .fail(
        `must be one of: ${[...creations, ...Object.keys(propagation), ...Object.keys(patchFields)].join(", ")}`,
      );
  });
  const filters = items
    .filter((item) => item.get("operation").value === "JQPatch")
    .map((item) => item.get("jqFilter"));
  if (filters.length > 0)
    await checkJqFilters(
      filters.map((field) => ({ filter: field.requiredText(), user: field.place })),
    );
  return operations;
}

function addressOf(
  type: Field,
  metadata: Field,
): (target: PatchTarget) => Promise<{ kind: Kind<UnknownObject>; key: ObjectKey }> {
  const name = type.get("kind").requiredText();
  const apiVersion = type.get("apiVersion").text();
  const namespace = metadata.get("namespace").text();
  const key = { namespace, name: metadata.get("name").text() ?? "" };
  return async ({ client }) => ({ kind: await client.resolveKind(name, { apiVersion }), key });
}

/** An object from a binding context has these. The server refuses a create or an update with some of them. */
const setByServer = new Set([
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
  "managedFields",
  "selfLink",
]);

function creation(item: Field, type: string): PatchOperation {
  const field = embedded(item.get("object"));
  const address = addressOf(field, field.get("metadata"));
  if (!field.get("metadata").get("generateName").isSet)
    field.get("metadata").get("name").requiredText();
  return async (target) => {
    const { client, timeoutMs } = target;
    const { kind, key } = await address(target);
    const given = field.value as UnknownObject;
    const metadata = Object.entries(given.metadata).filter(([name]) => !setByServer.has(name));
    const object = {
      ...given,
      metadata: Object.fromEntries(metadata) as UnknownObject["metadata"],
      apiVersion: kind.apiVersion,
      kind: kind.kind,
    };
    await client.create(kind, object, { timeoutMs }).catch(async (error: unknown) => {
      if (type === "Create" || !isApiError(error, "AlreadyExists")) throw error;
      if (type === "CreateIfNotExists") return;
      await retryOnConflict(async () => {
        const { resourceVersion } = (await client.get(kind, key, { timeoutMs }))?.metadata ?? {};
        return client.update(
          kind,
          { ...object, metadata: { ...object.metadata, resourceVersion } },
          { timeoutMs },
        );
      }, pausing(target));
    });
  };
}

function deleting(
  item: Field,
  propagationPolicy: DeleteOptions["propagationPolicy"],
): PatchOperation {
  const address = addressOf(item, item);
  item.get("name").requiredText();
  return async (target) => {
    const { client, clock, signal, timeoutMs } = target;
    const { kind, key } = await address(target);
    if (
      !(await client.delete(kind, key, { propagationPolicy, timeoutMs })) ||
      propagationPolicy !== "Foreground"
    )
      return;
    for (
      const deadline = clock.now() + 20_000;
      await client.get(kind, key, { timeoutMs, metadataOnly: true });
      await sleep(250, { clock, signal })
    ) {
      if (clock.now() >= deadline)
        throw new Error(`${kind.kind} ${formatKey(key)} is still there after 20 s`);
    }
  };
}

function patching(item: Field, type: keyof typeof patchFields): PatchOperation {
  const address = addressOf(item, item);
  const field = item.get(patchFields[type]);
  const given = type === "JQPatch" ? field.requiredText() : embedded(field).value;
  const subresource = item.get("subresource").text()?.replace(/^\//, "") as "status" | undefined;
  const ignoresMissing = item.get("ignoreMissingObject").flag();
  item.get("name").requiredText();
  if (type === "MergePatch") embedded(field).names();
  for (const step of type === "JSONPatch" ? embedded(field).items() : [])
    step.get("op").requiredText();

  return async (target) => {
    const { client, clock, timeoutMs } = target;
    const { kind, key } = await address(target);
    const options = { subresource, timeoutMs };
    const byJq = async (): Promise<unknown> => {
      const object = await client.get(kind, key, options);
      if (object === undefined && ignoresMissing) return undefined;
      if (object === undefined) throw new Error(`There is no ${kind.kind} ${formatKey(key)}`);
      const filter = new JqFilter(given as string, { clock, timeoutMs: 5_000 });
      const [result] = await filter
        .evaluate([{ json: () => toJson(object) }])
        .finally(() => filter.close());
      if (!("value" in result!))
        throw new Error(
          `${field.place} failed${isConfidential(kind) ? "" : `: ${result!.problem}`}`,
        );
      return isSameData(result.value, object)
        ? undefined
        : client.update(kind, result.value as UnknownObject, options);
    };
    const patch =
      type === "MergePatch"
        ? { merge: given as UnknownObject }
        : { json: given as JsonPatchOperation[] };
    await (
      type === "JQPatch"
        ? retryOnConflict(byJq, pausing(target))
        : client.patch(kind, key, { ...patch, ...options })
    ).catch((error: unknown) => {
      if (!ignoresMissing || !isApiError(error, "NotFound")) throw error;
    });
  };
}

/** One that fails does not stop the later ones. */
export async function runOperations(
  operations: readonly PatchOperation[],
  target: PatchTarget,
): Promise<void> {
  const problems: string[] = [];
  for (const [index, operation] of operations.entries()) {
    target.signal.throwIfAborted();
    await operation(target).catch((error: unknown) =>
      problems.push(`operation ${index + 1}: ${messageOf(error)}`),
    );
  }
  if (problems.length > 0) throw new Error(problems.slice(0, 10).join("; "));
}
