import { mapInParallel, sleep } from "../base/index.ts";
import {
  actingAs,
  applyListed,
  askIfTaken,
  newPlace,
  stageOf,
  stages,
  type ChildrenOptions,
} from "../children/index.ts";
import { mayBeDenial } from "../client/index.ts";
import { asCached } from "../reads/index.ts";
import { readiness, type KubeObject, type Readiness } from "../resource/index.ts";
import { Dropped } from "./dropped.ts";
import { rightsOf, type ApplyAllOptions } from "./options.ts";
import { failureOf, readinessOf } from "./outcome.ts";
import { planDefined, planList, restsOnAnyOf, type Item, type Planning } from "./plan.ts";
import { previewList } from "./preview.ts";

interface Call {
  readonly options: ApplyAllOptions | undefined;
  readonly children: ChildrenOptions;
  /** The IDs of the children that the run wants, to which it adds. */
  readonly wanted: Set<string>;
}

/** A run's share of the client's 64 requests, with the default of four workers. */
const atATime = 16;
/** A CRD is established within moments. If it takes longer, its change will run the owner again. */
const establishingPausesMs = [10, 20, 40, 80, 150, 300, 600, 1_000, 1_000];

export async function applyAll(
  list: readonly unknown[],
  { options: given = {}, children, wanted }: Call,
): Promise<Readiness> {
  const rights = rightsOf(given, children.owner);
  const options = { ...actingAs(rights.serviceAccount, children), adopt: given.adopt === true };
  const items = await planList(list, { ...options, rights });
  if (given.dryRun) return previewList(items, options);

  await prepare(items, { options, wanted });
  const dropped = new Dropped(items, options);
  await dropped.handOver();
  const stored = await applyInOrder(items, { options, wanted });
  const failed = items.filter(({ error }) => error !== undefined);
  if (failed.length > 0) throw failureOf(failed, options) as Error;

  const waitingFor = stored.size === items.length ? await dropped.prune() : undefined;
  const result = await readinessOf(stored, options);
  return waitingFor && result.state === "ready"
    ? { state: "progressing", message: `Pruning waits for ${waitingFor}` }
    : result;
}

interface Applying {
  readonly options: Planning;
  readonly wanted: Set<string>;
}

/** Stores the items' places in one write, before any of them can exist. */
async function prepare(items: readonly Item[], { options, wanted }: Applying): Promise<void> {
  const { inventory, serviceAccount: listedAs = "" } = options;
  const all = items.flatMap(({ listed }) => listed ?? []);
  const places = new Map<string, (typeof all)[number]["child"]>();
  for (const { child } of all) {
    wanted.add(child.id);
    if (child.link.isByLabel)
      places.set(`${child.kind.apiVersion} ${child.kind.kind} ${child.key.namespace}`, child);
  }
  if (places.size > 0)
    await inventory!.add(
      [...places.values()].map(({ kind, key }) => ({
        ...newPlace({ kind, ...key }, options),
        listedAs,
      })),
    );
  const ask = (item: Item): Promise<void> =>
    askIfTaken(item.listed!, options).catch((error: unknown) => {
      if (!mayBeDenial(error)) throw error;
      item.error = error;
    });
  const taken = items.filter(({ listed }) => listed?.child.entry && !listed.child.pointsAtOwner);
  await mapInParallel(taken, { limit: atATime, work: ask });
}

/** An item that fails holds back only what rests on it, and the webhooks, whose backend it may be. */
async function applyInOrder(
  items: readonly Item[],
  applying: Applying,
): Promise<Map<Item, KubeObject>> {
  const { options } = applying;
  const stored = new Map<Item, KubeObject>();
  const byStage = new Map(stages.map((stage) => [stage, [] as Item[]]));
  for (const item of items) byStage.get(stageOf(item))!.push(item);
  let isHeldBack = (_item: Item): boolean => false;
  for (const [stage, ofStage] of byStage) {
    if (stage === "admission" && stored.size + ofStage.length < items.length) break;
    const work = async (item: Item): Promise<void> => {
      try {
        const object = await applyListed(item.listed!, options);
        stored.set(
          item,
          stage === "foundations" ? await established(object, { item, options }) : object,
        );
      } catch (error) {
        item.error = error;
      }
    };
    await mapInParallel(
      ofStage.filter((item) => item.listed && !item.error && !isHeldBack(item)),
      { limit: atATime, work },
    );
    if (stage !== "foundations" || ofStage.length === 0) continue;

    const isReady = (item: Item): boolean =>
      stored.has(item) && readiness(stored.get(item)!).state === "ready";
    isHeldBack = restsOnAnyOf(ofStage.filter((item) => !isReady(item)));
    const defined = items.filter((item) => item.definedAs && !isHeldBack(item));
    await planDefined(defined, options);
    await prepare(defined, applying);
  }
  return stored;
}

async function established(
  applied: KubeObject,
  { item, options }: { item: Item; options: Planning },
): Promise<KubeObject> {
  const { operatorClient, cluster } = options;
  let object = applied;
  for (const pauseMs of establishingPausesMs) {
    if (readiness(object).state !== "progressing" || object.metadata.deletionTimestamp) break;
    await sleep(pauseMs, { clock: cluster.clock });
    object = asCached((await operatorClient.refresh(item.listed!.child.kind, item.key)) ?? object);
  }
  return object;
}
