import { createLogger, ignore, isInstance, messageOf, systemClock } from "../../base/index.ts";
import { isApiError } from "../../client/index.ts";
import { isResource } from "../../crd/index.ts";
import { whereThrown } from "../../diagnostics/index.ts";
import { internalsOf, type Operator, type OperatorOverrides } from "../../operator/index.ts";
import { RetryableError } from "../../resource/index.ts";
import {
  asidePath,
  localOverrides,
  needsOf,
  startOperator,
  type Started,
} from "../../testing/index.ts";
import { conversionProblems } from "../conversion.ts";
import { externalTap, type CallReport, type Verdict } from "./external-tap.ts";
import { kindAndGroup, type Failure, type OperatorUnderTest } from "./operator-under-test.ts";

const settleMs = 60_000;
/** What the engine itself throws. A library's own TypeError is more often about a value that it refuses. */
const engineError =
  /^Cannot (read|set|convert|destructure|add|assign|delete|use)|is not (a function|iterable|defined|a constructor)|^Invalid (array length|time value|count value)|^Reduce of empty|call stack size/;

function failureOf(
  error: unknown,
  { text, where }: { text: string; where: string | undefined },
): Failure {
  const message = messageOf(error);
  if (isApiError(error)) {
    const fields = error.causes.flatMap(({ field }) => field ?? []);
    const isInvalid = error.code === 400 || error.code === 422 || fields.length > 0;
    const cause = `${error.resource} ${error.reason} ${fields.join()}`;
    return { text, cause, fields, type: isInvalid ? "invalid" : "other" };
  }
  const isExpected = isInstance(error, RetryableError);
  const type = isExpected ? "expected" : engineError.test(message) ? "mistake" : "other";
  return { text, cause: where ?? message.replace(/\d+/g, ""), fields: [], type };
}

export function underTest(operator: Operator): OperatorUnderTest {
  let aheadMs = 0;
  // Two lives must not wait for each other's Lease, and what fails is reported as a finding.
  const overrides: OperatorOverrides = {
    ...localOverrides(operator),
    leaderElection: false,
    sharding: false,
    statusMap: false,
    shutdownTimeoutMs: 0,
    logger: createLogger("silent"),
    logLevel: "silent",
    clock: { ...systemClock, wallTime: () => systemClock.wallTime() + aheadMs },
  };
  const { served, servedRemotely, fleets } = internalsOf(operator);
  const killing = new AbortController();
  let starting: Promise<Started> | undefined;
  const failures = async ({ locates }: { locates: boolean }): Promise<Failure[]> => {
    const { settling } = await starting!;
    return settling.pending
      .filter(({ state }) => state === "failing")
      .map((each) => {
        const error = settling.errorOf(each);
        const where = locates ? whereThrown(error) : undefined;
        return failureOf(error, { text: settling.describe(each, { locates }), where });
      });
  };
  const report = async (body: CallReport): Promise<Verdict> => {
    killing.signal.throwIfAborted();
    const { client } = internalsOf(operator).running!.shared;
    return client.request<Verdict>({ method: "POST", path: asidePath, body });
  };
  return {
    locateFailures: () => failures({ locates: true }),
    describe: async () => ({
      ...needsOf(operator, overrides),
      served: served.map(kindAndGroup),
      configurationName: operator.name,
      remote:
        fleets.length === 0
          ? undefined
          : {
              fleets,
              rbac: operator.requirements({ namespace: "default" }).remoteRbac,
              served: servedRemotely.map(kindAndGroup),
            },
      isForeign: false,
    }),
    async start({ kubeconfig, ...time }) {
      aheadMs = time.aheadMs;
      internalsOf(operator).skipPermissionCheck();
      internalsOf(operator).tapExternalCalls(externalTap(report));
      await (starting = startOperator(operator, { kubeconfig, overrides, signal: killing.signal }));
    },
    async settle(changed) {
      const { settle, settling } = await starting!;
      await settle({ timeoutMs: settleMs, ignoresDelays: true, changed });
      const { pending } = settling;
      return {
        failing: await failures({ locates: false }),
        terminalKeys: operator
          .inspect()
          .controllers.flatMap(({ failing }) =>
            failing.flatMap(({ key, isTerminal }) => (isTerminal ? key : [])),
          ),
        requeuesInMs: pending.flatMap(({ state, dueInMs }) => (state === "failing" ? [] : dueInMs)),
      };
    },
    async hurry(newAheadMs) {
      aheadMs = newAheadMs;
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
