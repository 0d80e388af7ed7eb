import { createLogger, ignore } from "../base/index.ts";
import { isResource } from "../crd/index.ts";
import { internalsOf, type Operator, type OperatorOverrides } from "../operator/index.ts";
import { groupOf, type KubeObject } from "../resource/index.ts";
import {
  localOverrides,
  needsOf,
  startOperator,
  type Needs,
  type SettleOptions,
  type Started,
} from "../testing/index.ts";
import { conversionProblems } from "./conversion.ts";

/** What the checker learns of an operator before it starts it. */
export interface Description extends Needs {
  /** The kinds that it controls, admits or converts, as `Kind.group`. */
  readonly served: readonly string[];
  readonly configurationName: string;
}

export interface Rest {
  /** Each key that keeps failing, in words. */
  readonly failing: readonly string[];
  readonly terminalKeys: readonly string[];
  /** Whether any key waits for a retry or a requeue. */
  readonly hasDelayedKeys: boolean;
}

/** One life of the operator under check. All that goes in and out is plain data, so that it can be another process. */
export interface OperatorUnderTest {
  describe(): Promise<Description>;
  start(kubeconfig: string): Promise<void>;
  settle(options: SettleOptions): Promise<Rest>;
  /** Runs the keys that wait for a retry or a requeue now. */
  hurry(): Promise<void>;
  checkConversions(options: { samples: readonly KubeObject[]; seed: number }): Promise<string[]>;
  kill(): Promise<void>;
}

export function kindAndGroup(type: { apiVersion: string; kind: string }): string {
  return `${type.kind}.${groupOf(type)}`;
}

export function underTest(operator: Operator): OperatorUnderTest {
  // Two lives must not wait for each other's Lease, and what fails is reported as a finding.
  const overrides: OperatorOverrides = {
    ...localOverrides(operator),
    leaderElection: false,
    sharding: false,
    statusMap: false,
    shutdownTimeoutMs: 0,
    logger: createLogger("silent"),
    logLevel: "silent",
  };
  const { served } = internalsOf(operator);
  const killing = new AbortController();
  let starting: Promise<Started> | undefined;
  return {
    describe: async () => ({
      ...needsOf(operator, overrides),
      served: served.map(kindAndGroup),
      configurationName: operator.name,
    }),
    async start(kubeconfig) {
      await (starting = startOperator(operator, { kubeconfig, overrides, signal: killing.signal }));
    },
    async settle(options) {
      const { settle, settling } = await starting!;
      await settle(options);
      const { pending } = settling;
      return {
        failing: pending
          .filter(({ state }) => state === "failing")
          .map((each) => settling.describe(each)),
        terminalKeys: operator
          .inspect()
          .controllers.flatMap(({ failing }) =>
            failing.flatMap(({ key, isTerminal }) => (isTerminal ? key : [])),
          ),
        hasDelayedKeys: pending.length > 0,
      };
    },
    async hurry() {
      for (const controller of internalsOf(operator).running?.shared.controllers.all() ?? []) {
        for (const { key, state } of controller.keys.pending())
          controller.enqueue(key, state === "failing" ? "retry" : "requeue");
      }
    },
    checkConversions: async (options) =>
      [...new Set(served)]
        .filter(isResource)
        .flatMap((resource) => conversionProblems(resource, options)),
    async kill() {
      killing.abort();
      await (await starting?.catch(ignore))?.stop().catch(ignore);
    },
  };
}
