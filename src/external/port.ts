// The protocol's port for one child of one owner, over the inventory and the type's handlers.
import { canonicalJson, isRecord, quote } from "../base/index.ts";
import {
  formatInventory,
  type ChildrenOptions,
  type ExternalEntry,
  type InventoryData,
} from "../children/index.ts";
import { PostponedError, TerminalError } from "../resource/index.ts";
import { answerAbout } from "./answers.ts";
import { Caller, type Calling } from "./caller.ts";
import { nameOf } from "./naming.ts";
import type { Definition, Identified } from "./define.ts";
import type { Port } from "./driver.ts";
import type { Ticket } from "./gate.ts";
import type { HiddenValues } from "./hidden-values.ts";
import type { ExternalHost } from "./host.ts";
import { decryptRequest, encryptRequest, tokenFor } from "./proof.ts";

/** What is remembered of one external child from run to run. */
export type ExternalMemory = Port["memory"] & Ticket & { desiredDigest?: string | undefined };

interface PortOptions extends Calling {
  readonly host: ExternalHost;
  readonly children: ChildrenOptions;
  readonly definition: Definition;
  readonly key: string;
  readonly memory: ExternalMemory;
  /** Not for a child that is to go. */
  readonly desired?: unknown;
  /** It is told of all that the handlers give. */
  readonly hidden: HiddenValues;
}

const maxIdLength = 1_024;
/** A create begins only below these, so that its ID will fit into the inventory's 128 KiB. */
const maxBytesAtCreate = 96 * 1_024;
const maxBytesWithIds = 120 * 1_024;

/** The desired fields that the found child does not have. */
export function differingFields(found: object, desired: unknown): string[] {
  return Object.entries(isRecord(desired) ? desired : {})
    .filter(
      ([name, value]) =>
        value !== undefined && canonicalJson(value) !== canonicalJson(Reflect.get(found, name)),
    )
    .map(([name]) => name);
}

export function portFor(options: PortOptions): Port {
  const { host, children, definition, key, memory, clock, desired } = options;
  const inventory = children.inventory!;
  const { owner } = inventory.data;
  const { name: type, recover, visibleWithinMs } = definition;
  const { secret, cluster } = host;
  const caller = new Caller({
    ...options,
    gate: host.gateOf(definition, clock.now()),
    ticket: memory,
  });
  return {
    type,
    key,
    memory,
    cluster,
    visibleWithinMs,
    recover: typeof recover === "function" ? "search" : recover,
    now: () => clock.now(),
    wallTime: () => clock.wallTime(),
    entry: () => entryIn(inventory.data, { type, key }),
    store: (entry, expected) => store({ type, key, entry, expected }, children),
    newToken: () => tokenFor({ owner, type, key }),
    requestsOf: (stored) =>
      requestsOf(stored, { desired, secret: recover === "retry" ? secret : undefined }),
    admit: (operation) => caller.admit(operation),
    ask: (entry, about) => answerAbout(entry, { about, options: children }),
    onLetGo: (entry, why) => reportLetGo(entry, { why, children }),
    ...handlersOf(options, caller),
  };
}

function requestsOf(
  stored: readonly string[],
  { desired, secret }: { desired: unknown; secret: Buffer | undefined },
): ReturnType<Port["requestsOf"]> {
  if (secret === undefined) return { earlierRequests: [], newRequest: undefined };
  const present = desired === undefined ? undefined : encryptRequest(desired, secret);
  const read = (request: string): string => canonicalJson(decryptRequest(request, secret));
  const readable = stored.filter((request) => decryptRequest(request, secret));
  const earlierRequests = readable.filter((request) => !present || read(request) !== read(present));
  return {
    earlierRequests,
    newRequest: earlierRequests.length < readable.length ? undefined : present,
  };
}

function handlersOf(
  options: PortOptions,
  caller: Caller,
): Pick<Port, "create" | "search" | "get" | "update" | "delete"> {
  const { definition, desired, host, key, hidden } = options;
  const { name: type, recover } = definition;
  const checked = (result: unknown, handler: string): Identified => {
    const { id } = (result ?? {}) as Partial<Identified>;
    if (typeof id !== "string" || id === "" || id.length > maxIdLength)
      throw new TypeError(
        `${handler} of ${type} must give an object whose id is text of 1 to 1,024 characters`,
      );
    hidden.add(result, id);
    return result as Identified;
  };
  const ifAny = (result: unknown, handler: string): Identified | undefined =>
    result === undefined || result === null ? undefined : checked(result, handler);
  return {
    async create(token, request) {
      const given =
        request === undefined ? desired : decryptRequest(request, host.secret!)!.desired;
      hidden.add(given, key);
      return checked(
        await caller.call("create", {
          handler: (context) => definition.create(given, { ...context, token }),
        }),
        "create",
      );
    },
    async search(token) {
      const handler = (context: Parameters<Definition["get"]>[1]): unknown =>
        typeof recover === "function" && recover({ ...context, token });
      return ifAny(await caller.call("recover", { handler }), "recover");
    },
    get: async (id) =>
      ifAny(await caller.call("get", { handler: (context) => definition.get(id, context) }), "get"),
    async update(found) {
      const paths = differingFields(found, desired);
      if (definition.update === undefined)
        throw new TerminalError(
          `${nameOf({ type, key })} differs in ${paths.join(", ") || "its content"}, and cannot be changed. Undo the edit`,
          { reason: "ChildImmutable" },
        );
      const result = await caller.call("update", {
        paths,
        handler: (context) => definition.update!(found, desired, context),
      });
      return isChild(result, { found, desired }) ? checked(result, "update") : undefined;
    },
    async delete(id) {
      await caller.call("delete", { handler: (context) => definition.delete(id, context) });
    },
  };
}

/** Many systems respond to an update with an operation, which has an ID of its own and none of the child's values. */
function isChild(
  result: unknown,
  { found, desired }: { found: Identified; desired: unknown },
): boolean {
  if (!isRecord(result) || typeof result.id !== "string") return false;
  const fields = differingFields({}, desired);
  return result.id === found.id || differingFields(result, desired).length < fields.length;
}

export function entryIn(
  { externals }: InventoryData,
  { type, key }: Pick<ExternalEntry, "type" | "key">,
): ExternalEntry | undefined {
  return externals?.find((entry) => entry.type === type && entry.key === key);
}

interface Storing extends Pick<ExternalEntry, "type" | "key"> {
  readonly entry: ExternalEntry | undefined;
  readonly expected: ExternalEntry | undefined;
}

export async function store(storing: Storing, { inventory }: ChildrenOptions): Promise<boolean> {
  const { entry, expected } = storing;
  const changed = (data: InventoryData): InventoryData => {
    const stored = entryIn(data, storing);
    const all = data.externals ?? [];
    const replaced = stored
      ? all.flatMap((each) => (each === stored ? (entry ?? []) : each))
      : all.concat(entry ?? []);
    return { ...data, externals: replaced };
  };
  let outcome = "";
  await inventory!.update((data) => {
    if (canonicalJson(entryIn(data, storing)) !== canonicalJson(expected)) outcome = "outdated";
    else outcome = entry && !expected ? roomIn(changed(data)) : "stored";
    return outcome === "stored" ? changed(data) : data;
  });
  if (outcome === "crowded")
    throw new PostponedError("The children that are being created come first", {
      retryAfterMs: 250,
    });
  if (outcome !== "full") return outcome === "stored";
  throw new TerminalError(
    "This object has as many external children as can be recorded, which is about 500. Divide them among several owners",
    { reason: "InventoryTooLarge" },
  );
}

/** Each create in progress may yet bring an ID of the greatest length. */
function roomIn(data: InventoryData): "stored" | "crowded" | "full" {
  const bytes = Buffer.byteLength(formatInventory(data));
  if (bytes > maxBytesAtCreate) return "full";
  const pending = data.externals!.filter(({ state }) => state === "creating").length;
  return bytes + pending * (maxIdLength + 64) > maxBytesWithIds ? "crowded" : "stored";
}

const reasonsToKeep = {
  "other-cluster": "it was made in another cluster, of which this object is a restored copy",
  unproven: "nothing proves that it was made for this object",
  unknown: "nothing shows whether the delete was meant to orphan it",
};

export function reportLetGo(
  entry: ExternalEntry,
  { why, children }: { why: keyof typeof reasonsToKeep | "keep"; children: ChildrenOptions },
): void {
  if (why === "keep") return;
  const which = entry.id === undefined ? `the token ${entry.token}` : `the ID ${quote(entry.id)}`;
  const message = `${nameOf(entry)} with ${which} was kept, as ${reasonsToKeep[why]}. Delete it if nothing needs it`;
  children.report({ reason: "ChildrenKept", message });
}
