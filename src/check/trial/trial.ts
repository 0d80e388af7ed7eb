import { deferred, fitBytes, ignore, messageOf, quote, systemClock } from "../../base/index.ts";
import { isApiError } from "../../client/index.ts";
import type { FaultProxy, ProxiedRequest } from "../../testing/index.ts";
import { snapshotOf, snapshotsOfExternals, type Snapshot } from "../compare/snapshot.ts";
import type { CallReport } from "../operators/external-tap.ts";
import type { Rest } from "../operators/operator-under-test.ts";
import { SimulatedCluster } from "./cluster.ts";
import { currentOf, kindAndKey, Ledger, type OperatorWrite } from "./ledger.ts";
import { Life } from "./life.ts";
import { endlessWrites, writesNeverStop } from "./loops.ts";
import { Polling } from "./polling.ts";
import { pluralOf, Stuck, type CheckSetup, type Sample } from "./setup.ts";
import { Striker, type WriteFault } from "./striker.ts";
import { MovedTime } from "./time.ts";
import { WriteRecorder } from "./writes.ts";

interface TrialOptions {
  readonly isPatient: boolean;
  readonly movesTime?: boolean | undefined;
}

const maxRounds = 600;

/** One case: a clean server, lives of the operator behind a proxy, and the checker's own writes. */
export class Trial {
  readonly ledger: Ledger;
  readonly setup: CheckSetup;
  readonly time = new MovedTime();
  readonly writes: WriteRecorder;
  readonly isPatient: boolean;
  /** The checker's own edits of children may break what the operator keeps true. */
  checksInvariants = true;
  /** A clean-up goes on after the check has been stopped. */
  isEnding = false;
  /** It has not come to rest since it was last asked to. */
  isStuck = false;
  readonly #cluster: SimulatedCluster;
  readonly #polling: Polling;
  readonly #movesTime: boolean;
  readonly #striker: Striker;
  /** The plurals whose changes the operator's caches may still lack. */
  readonly #changed = new Set<string>();
  #life: Life | undefined;
  /** Fires when the present life must end: with `undefined` for a crash, and otherwise with what is wrong. */
  #interrupted = deferred<Error | undefined>();
  #stepBegan = 0;

  constructor(setup: CheckSetup, { isPatient, movesTime = false }: TrialOptions) {
    this.setup = setup;
    this.isPatient = isPatient;
    this.#movesTime = movesTime;
    this.ledger = new Ledger(setup.clusters, {
      emptyPlaces: setup.emptyPlaces,
      onState: (place) => this.#onState(pluralOf(place)),
    });
    this.writes = new WriteRecorder(this.ledger, setup);
    this.#striker = new Striker({
      writes: this.writes,
      onChange: (change) => this.#onChange(change),
      interrupt: (error) => this.#interrupted.resolve(error),
    });
    this.#cluster = new SimulatedCluster(this.ledger, { setup, isPatient });
    this.#polling = new Polling(this.ledger, { setup, isPatient });
    setup.workloads?.attach(this.ledger);
  }

  get proxy(): FaultProxy {
    return this.#life!.proxy;
  }

  get hasStruck(): boolean {
    return this.#striker.hasStruck;
  }

  /** With more patience it might have gone another way. */
  get wasCutShort(): boolean {
    return !this.isPatient && (this.#polling.wasCutShort || this.#cluster.hasGuessed);
  }

  get changesOfStep(): OperatorWrite[] {
    return this.ledger.changes.slice(this.#stepBegan);
  }

  beginStep(fault?: WriteFault): void {
    this.#striker.fault = fault;
    this.#stepBegan = this.ledger.changes.length;
    this.writes.beginStep();
    this.#cluster.beginStep();
  }

  /** Kills the operator if it runs, and starts a fresh one. */
  async start(): Promise<void> {
    await this.kill();
    const interrupted = deferred<Error | undefined>();
    this.#interrupted = interrupted;
    this.#striker.beginLife();
    this.#changed.clear();
    const tap = {
      onWrite: (request: ProxiedRequest, cluster?: string) =>
        this.#striker.onWrite(() => this.writes.begin(request, cluster)),
      onForbidden(body: string) {
        const stuck = missingRight(body);
        if (stuck) interrupted.resolve(stuck);
      },
    };
    this.setup.clusters.tap = tap;
    const life = await Life.create(this.setup, {
      ...tap,
      onAside: (report) => this.#striker.onExternalCall(report as CallReport),
      rewrite: this.#movesTime ? this.time.rewrite : undefined,
    });
    this.#life = life;
    const isUp = await this.#unlessInterrupted(life.start(this.time.aheadMs).then(() => true));
    if (!isUp) await this.start();
  }

  /** Resolves to false if the server refuses an edit, or a form that the checker has made. */
  async apply({ object, path, readPath, isGenerated }: Sample): Promise<boolean> {
    const place = await this.ledger.open(readPath);
    const mayBeRefused = isGenerated || currentOf(place) !== undefined;
    const request = {
      method: "PATCH",
      contentType: "application/apply-patch+yaml",
      query: { fieldManager: "keelson-check", force: true },
      body: object,
    } as const;
    let response: unknown;
    try {
      response = await this.setup.clusters.request({ ...request, path });
    } catch (cause) {
      // An apply that does not fit the schema, such as one with a key twice in a list, gets a 500.
      const isRefusal = isApiError(cause) && (isGenerated || [400, 403, 422].includes(cause.code));
      if (mayBeRefused && isRefusal && cause.code !== 0) return false;
      throw new Error(`The sample ${kindAndKey(object)} cannot be applied. ${messageOf(cause)}`, {
        cause,
      });
    }
    this.ledger.noteMaker(place, "checker");
    await this.ledger.afterWrite(place, response);
    return true;
  }

  async hurry(): Promise<void> {
    await this.#unlessInterrupted(this.#life!.hurry(this.time.aheadMs));
  }

  /**
   * Lets the operator and the cluster work until neither gets any further. Throws `Stuck` if they never
   * stop. The caches of the plural that is held back stay behind.
   */
  async rest({ heldBack }: { heldBack?: string } = {}): Promise<Rest> {
    this.isStuck = true;
    this.#polling.reset();
    for (let round = 0; round < maxRounds; round++) {
      if (!this.isEnding) this.setup.signal?.throwIfAborted();
      await this.#cluster.awaitControllers({ isLast: false });
      const rest = await this.#settle(heldBack);
      if (rest === undefined) await this.#recover();
      else if (this.#hasNews(heldBack)) continue;
      else if (await this.#moveCluster(heldBack)) this.#polling.reset();
      else {
        const waiting = { snapshot: () => this.snapshot(), mayWait: heldBack === undefined };
        this.isStuck = await this.#polling.goesOn(rest, waiting);
        if (!this.isStuck) return heldBack ? rest : this.#life!.located(rest);
        await this.hurry();
      }
    }
    throw writesNeverStop(this.ledger);
  }

  async snapshot(): Promise<Snapshot> {
    const { objects, external } = snapshotOf(this.ledger, await this.setup.external?.observe());
    return { objects: [...objects, ...snapshotsOfExternals(this.writes.externals)], external };
  }

  /** From now on, no write of the present life reaches the server. */
  cutOff(): Promise<void> {
    return this.#striker.cutOff();
  }

  async kill(): Promise<void> {
    const life = this.#life;
    this.#life = undefined;
    await this.cutOff();
    await life?.kill();
    for (const { proxy } of this.setup.clusters.all) proxy.cut();
    // The next life would wait until the Lease of this one had expired.
    for (const path of this.writes.leases)
      await this.setup.client.request({ method: "DELETE", path }).catch(ignore);
    this.writes.leases.clear();
  }

  #onState(plural: string): void {
    this.#changed.add(plural);
    this.setup.used.changes += 1;
    this.#cluster.noteChange();
    if (this.#life) this.#life.lastAt.change = systemClock.now();
  }

  #hasNews(heldBack: string | undefined): boolean {
    return [...this.#changed].some((plural) => plural !== heldBack);
  }

  /** Resolves to `undefined` after a crash. */
  async #settle(heldBack: string | undefined): Promise<Rest | undefined> {
    // A cache can select by the labels of namespaces.
    const others = this.#changed.has("namespaces") ? this.proxy.requests({ verb: "watch" }) : [];
    const changed = [...this.#changed, ...others.map(({ resource }) => resource)].filter(
      (plural) => plural !== heldBack,
    );
    for (const plural of changed) this.#changed.delete(plural);
    const rest = await this.#unlessInterrupted(this.#life!.settle(changed));
    if (rest === undefined || !this.setup.description.isForeign) return rest;
    return { ...rest, failing: [...this.writes.rejections.values()] };
  }

  async #moveCluster(heldBack: string | undefined): Promise<boolean> {
    await this.#checkInvariants("the workloads had moved on");
    // An operator that cannot see its owner go would make the children again, as often as they were collected.
    const hasActed = await this.#cluster.step({ deletesGarbage: heldBack === undefined });
    if (!hasActed) await this.#cluster.awaitControllers({ isLast: true });
    if (!hasActed && !this.#hasNews(heldBack)) return false;
    this.#polling.noteProgress();
    return true;
  }

  /** After a crash that follows a write, the cluster goes on for a while without the operator. */
  async #recover(): Promise<void> {
    const { hasAdmission, crds } = this.setup.description;
    const isNeeded = hasAdmission || crds.some(({ spec }) => spec.versions.length > 1);
    await this.kill();
    for (
      let round = 0;
      this.#striker.fault?.type === "crash" && !isNeeded && round < maxRounds;
      round++
    ) {
      await this.#cluster.awaitControllers({ isLast: false });
      if (!(await this.#cluster.step({ deletesGarbage: true }))) break;
    }
    await this.start();
  }

  async #onChange(change: OperatorWrite): Promise<number> {
    const changes = this.changesOfStep;
    if (endlessWrites(changes, this.ledger)) throw writesNeverStop(this.ledger);
    await this.#checkInvariants(`it had ${change.text}`);
    return changes.filter(({ action }) => action === change.action).indexOf(change);
  }

  async #checkInvariants(moment: string): Promise<void> {
    if (!this.checksInvariants || this.ledger.part === "start") return;
    const name = await this.setup.brokenInvariant?.(this.ledger.objects);
    if (name !== undefined)
      throw new Stuck(`${quote(name)} did not hold after ${moment}`, {
        type: "invariant",
        key: name,
      });
  }

  /** Resolves to `undefined` after a crash. */
  async #unlessInterrupted<T>(work: Promise<T>): Promise<T | undefined> {
    const outcome = await Promise.race([this.#interrupted.promise, work]);
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }
}

function missingRight(body: string): Stuck | undefined {
  const [, escaped = ""] = /"message": ?"((?:[^"\\]|\\.)*)"/.exec(body) ?? [];
  const message = JSON.parse(`"${escaped}"`) as string;
  if (!/cannot \w+ (resource|path)|attempting to grant RBAC/.test(message)) return undefined;
  // A ServiceAccount that the operator impersonates has the rights that the samples give it.
  if (/[Uu]ser "system:serviceaccount:(?!default:operator-)/.test(message)) return undefined;
  const text = message.replace(/User "[^"]+"|user "[^"]+" \(groups=.*?\)/, "the operator");
  const key = /cannot \w+ \w+ "[^"]*"/.exec(text)?.[0] ?? "grant";
  return new Stuck(fitBytes(text, 500), { type: "forbidden", key });
}
