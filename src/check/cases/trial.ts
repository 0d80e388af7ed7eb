import { deferred, fitBytes, ignore, messageOf, sleep, systemClock } from "../../base/index.ts";
import { isApiError } from "../../client/index.ts";
import type { UnknownObject } from "../../resource/index.ts";
import {
  awaitAdmission,
  startFaultProxy,
  type FaultProxy,
  type PlaneAccess,
  type ProxiedRequest,
  type SettleOptions,
  type Upstream,
} from "../../testing/index.ts";
import { configurationKinds } from "../../webhook/index.ts";
import { currentOf, kindAndKey, Ledger, type OperatorWrite } from "../ledger.ts";
import { snapshotOf, type Snapshot } from "../snapshot.ts";
import type { Description, OperatorUnderTest } from "../operator-under-test.ts";
import { addedFinalizers, deleteNow, playCluster, undoCase } from "./cluster.ts";
import { Polling, type Waits } from "./polling.ts";

/** A sample, with the path at which it is applied. */
export interface PlacedSample {
  readonly object: UnknownObject;
  readonly path: string;
  /** Samples of one object may have different API versions. It is always read in that of the first. */
  readonly readPath: string;
  readonly id: string;
  /** The operator controls, admits or converts its kind, so it is applied only while that runs. */
  readonly isServed: boolean;
  /** The operator may need it to start, as it does its settings. */
  readonly mustPrecede: boolean;
}

/** What all the cases of one check share. */
export interface CheckSetup extends PlaneAccess {
  readonly token: string;
  /** The proxies of all lives share their connections to the API server. */
  readonly agent: Upstream["agent"];
  readonly description: Description;
  readonly newOperator: () => Promise<OperatorUnderTest>;
  readonly external: { observe(): unknown; reset(): unknown } | undefined;
  readonly ignore: readonly string[];
  readonly waits: Waits;
  readonly signal: AbortSignal | undefined;
}

export interface WriteFault {
  readonly type: "crash" | "lost-reply";
  /** Which of the operator's changes, counted from 0. */
  readonly index: number;
}

/** The operator cannot finish the case. */
export class Stuck extends Error {
  readonly property: "settles" | "permissions";

  constructor(property: Stuck["property"], message: string) {
    super(message);
    this.property = property;
  }
}

const settleMs = 60_000;
/** What has failed may depend on time, such as a call to another system that is still starting. */
const retryPausesMs = [0, 0, 100, 200, 400, 800, 1_600, 2_000, 2_000];
const maxChangesOfOneObject = 40;
const maxRounds = 200;

/** One case: a clean server, lives of the operator behind a proxy, and the checker's own writes. */
export class Trial {
  readonly ledger: Ledger;
  /** The change that the fault followed, once it has struck. */
  struck: OperatorWrite | undefined;
  terminalKeys: readonly string[] = [];
  /** The plural whose watch this case holds back. Its samples come after the start, so that they go through that watch. */
  staleResource: string | undefined;
  proxy!: FaultProxy;
  /** Called for each life of the operator, before it starts. */
  onProxy: (proxy: FaultProxy) => void = ignore;
  readonly #setup: CheckSetup;
  #fault: WriteFault | undefined;
  readonly #writing = new Set<Promise<unknown>>();
  #operator: OperatorUnderTest | undefined;
  /** Fires when the present life must end: with `undefined` for a crash, and otherwise with what is wrong. */
  #interrupted = deferred<Stuck | undefined>();
  #isCutOff = false;
  #isStuck = false;
  #isEnding = false;
  #restedAt = 0;

  constructor(setup: CheckSetup, fault?: WriteFault) {
    this.#setup = setup;
    this.#fault = fault;
    this.ledger = new Ledger(setup.client, {
      ownCrds: setup.description.crds.map(({ metadata }) => metadata.name),
      ignore: setup.ignore,
    });
  }

  /** Kills the operator if it runs, and starts a fresh one. */
  async start(): Promise<void> {
    const { servers, token, agent, client, description, newOperator } = this.#setup;
    await this.#kill();
    const interrupted = deferred<Stuck | undefined>();
    this.#interrupted = interrupted;
    this.#isCutOff = false;
    this.proxy = await startFaultProxy({
      ...servers.asUpstream(),
      agent,
      writeKubeconfig: (server) => servers.writeKubeconfig({ server, token }),
      onWrite: (request) => this.#onWrite(request),
      onForbidden(body) {
        const { message = "" } = JSON.parse(body) as { message?: string };
        if (/cannot \w+ (resource|path)|attempting to grant RBAC/.test(message))
          interrupted.resolve(
            new Stuck(
              "permissions",
              fitBytes(
                message.replace(/User "[^"]+"|user "[^"]+" \(groups=.*?\)/, "the operator"),
                500,
              ),
            ),
          );
      },
    });
    // Its role was made from what it would ask about, and these would be a third of all requests.
    this.proxy.inject({ resource: "selfsubjectaccessreviews" }, { type: "answer", code: 403 });
    this.onProxy(this.proxy);
    const operator = await newOperator();
    this.#operator = operator;
    const started = await this.#unlessInterrupted(
      operator.start(this.proxy.kubeconfigPath).then(() => true),
    );
    if (!started) return this.start();
    if (description.hasAdmission) await awaitAdmission(client);
  }

  /** Resolves to false if the server refuses the sample as an edit. */
  async apply({ object, path, readPath }: PlacedSample): Promise<boolean> {
    const place = await this.ledger.open(readPath);
    const isEdit = currentOf(place) !== undefined;
    const request = {
      method: "PATCH",
      contentType: "application/apply-patch+yaml",
      query: { fieldManager: "keelson-check", force: true },
      body: object,
    } as const;
    try {
      await this.#setup.client.request({ ...request, path });
    } catch (cause) {
      if (isEdit && isApiError(cause) && [400, 403, 422].includes(cause.code)) return false;
      throw new Error(`The sample ${kindAndKey(object)} cannot be applied. ${messageOf(cause)}`, {
        cause,
      });
    }
    await this.ledger.read(place, "checker");
    return true;
  }

  /** Lets the operator and the cluster work until neither has anything left to do. Throws `Stuck` if they never get there. */
  async rest({ heldBack }: Pick<SettleOptions, "heldBack"> = {}): Promise<void> {
    this.#isStuck = true;
    await this.#rest(heldBack);
    this.#isStuck = false;
  }

  async #rest(heldBack: string | undefined): Promise<void> {
    const { ignore: ignored, signal } = this.#setup;
    let retries = 0;
    let polling = new Polling(this.ledger, this.#setup);
    for (let round = 0; round < maxRounds; round++) {
      if (!this.#isEnding) signal?.throwIfAborted();
      const rest = await this.#unlessInterrupted(
        this.#operator!.settle({
          timeoutMs: settleMs,
          ignoresFailures: true,
          heldBack,
          ignore: ignored,
        }),
      );
      if (rest === undefined) await this.start();
      // An operator that cannot see its owner go would make the children again, as often as they were collected.
      else if (await playCluster(this.ledger, { collectsGarbage: heldBack === undefined })) {
        retries = 0;
        polling = new Polling(this.ledger, this.#setup);
      } else if (rest.failing.length > 0) {
        // While a watch is held back, waiting long would not help.
        const pauseMs =
          heldBack !== undefined && retries > 4 ? undefined : retryPausesMs[retries++];
        if (pauseMs === undefined)
          throw new Stuck(
            "settles",
            `A key keeps failing:\n  ${rest.failing.slice(0, 3).join("\n  ")}`,
          );
        await sleep(pauseMs, { clock: systemClock });
        await this.#unlessInterrupted(this.#operator!.hurry());
      } else if (rest.hasDelayedKeys && (await polling.goesOn(await this.snapshot())))
        await this.#unlessInterrupted(this.#operator!.hurry());
      else {
        this.terminalKeys = rest.terminalKeys;
        this.#restedAt = this.ledger.changes.length;
        return;
      }
    }
    throw this.#loop();
  }

  async snapshot(): Promise<Snapshot> {
    return snapshotOf(this.ledger, await this.#setup.external?.observe());
  }

  /**
   * Resolves to what the operator did not clean up. It lives on until the objects are gone, since
   * reading them may need its conversions.
   */
  async end(): Promise<string[]> {
    const { external } = this.#setup;
    const left = await this.#cleanUp();
    await this.#cutOff();
    await undoCase(this.ledger).finally(() => this.#kill());
    await external?.reset();
    return left;
  }

  /** What a finalizer removes is in another system and is real, so taking the finalizer off would leak it. */
  async #cleanUp(): Promise<string[]> {
    const held = (): Ledger["alive"] =>
      this.ledger.alive.filter(
        ({ place, object }) => place.original === undefined && addedFinalizers(object).length > 0,
      );
    await this.ledger.refresh();
    if (held().length === 0) return [];
    // A reference that is stuck in its deletion has had its chance.
    const isHopeless =
      this.#isStuck && this.#fault === undefined && this.ledger.part === "deletion";
    const needsNewLife = this.#isStuck || this.staleResource !== undefined;
    this.#fault = undefined;
    this.#isEnding = true;
    this.onProxy = ignore;
    this.#restedAt = this.ledger.changes.length;
    this.ledger.part = "clean-up";
    try {
      if (!isHopeless) {
        // Deleted first, so that a new life does not go back to what it was stuck on.
        await this.#withdrawAdmission();
        for (const { place } of held()) await deleteNow(this.ledger, place);
        if (needsNewLife) await this.start();
        // Their children may have finalizers too.
        await this.rest();
      }
    } catch (error) {
      if (!(error instanceof Stuck) && !isApiError(error)) throw error;
    }
    await this.ledger.refresh();
    return held().map(
      ({ object }) => `${kindAndKey(object)}: ${addedFinalizers(object).join(", ")}`,
    );
  }

  async #cutOff(): Promise<void> {
    this.#isCutOff = true;
    await Promise.allSettled(this.#writing);
    await this.#withdrawAdmission();
  }

  async #withdrawAdmission(): Promise<void> {
    const { client, description } = this.#setup;
    if (!description.hasAdmission) return;
    const deletions = Object.values(configurationKinds).map((kind) =>
      client.delete(kind, { name: description.configurationName }),
    );
    if ((await Promise.all(deletions)).includes(true)) await awaitAdmission(client);
  }

  async #onWrite(request: ProxiedRequest): ReturnType<NonNullable<Upstream["onWrite"]>> {
    if (this.#isCutOff) return new Promise(ignore);
    const { promise: written, resolve } = deferred();
    this.#writing.add(written);
    const end = (): void => {
      this.#writing.delete(written);
      resolve();
    };
    // A request whose sender is killed halfway never gets a response.
    const timer = setTimeout(end, 10_000).unref();
    const afterWrite = await this.ledger.beforeWrite(request);

    return async (response) => {
      const change = await afterWrite(response).finally(() => {
        clearTimeout(timer);
        return end();
      });
      if (change === undefined) return "pass";
      const { changes } = this.ledger;
      const alike = changes
        .slice(this.#restedAt)
        .filter(
          ({ place }) =>
            place === change.place ||
            (place.madeBy === "operator" &&
              currentOf(place)?.metadata.generateName &&
              currentOf(place)?.metadata.generateName ===
                currentOf(change.place)?.metadata.generateName),
        );
      if (alike.length > maxChangesOfOneObject) this.#interrupted.resolve(this.#loop());
      if (changes.indexOf(change) !== this.#fault?.index) return "pass";

      this.struck = change;
      if (this.#fault.type === "lost-reply") return "lose";
      this.#isCutOff = true;
      this.#interrupted.resolve(undefined);
      return new Promise(ignore);
    };
  }

  #loop(): Stuck {
    const last = new Set(this.ledger.changes.slice(-6).map(({ text }) => text));
    return new Stuck(
      "settles",
      `Its writes never stop. Again and again it has:\n  ${[...last].slice(0, 4).join("\n  ")}`,
    );
  }

  /** Resolves to `undefined` after a crash. */
  async #unlessInterrupted<T>(work: Promise<T>): Promise<T | undefined> {
    const failed = (error: unknown): never => {
      throw new Stuck("settles", messageOf(error));
    };
    const outcome = await Promise.race([this.#interrupted.promise, work.catch(failed)]);
    if (outcome instanceof Stuck) throw outcome;
    return outcome;
  }

  async #kill(): Promise<void> {
    const operator = this.#operator;
    if (operator === undefined) return;
    this.#operator = undefined;
    this.#isCutOff = true;
    await Promise.allSettled(this.#writing);
    await Promise.all([operator.kill(), this.proxy.stop()]);
  }
}
