// Within one life of the operator: tells the checker of each call to another system, before and after
// it, and lets the checker fail it, lose its response or end the life there.
import { digest, isRecord, sleep, systemClock } from "../../base/index.ts";
import {
  Gate,
  type Definition,
  type ExternalContext,
  type ExternalTap,
  type Identified,
} from "../../external/index.ts";

export interface TappedCall {
  readonly number: number;
  readonly operation: "create" | "update" | "delete" | "get" | "recover";
  readonly type: string;
  readonly key: string;
  readonly owner: string;
  readonly isKept: boolean;
  readonly id?: string | undefined;
  readonly token?: string | undefined;
}

export interface CallOutcome {
  readonly hasFailed: boolean;
  readonly id: string | undefined;
  /** For a create or an update, a digest of each desired field. */
  readonly fields: Readonly<Record<string, string>> | undefined;
}

export interface CallReport {
  readonly call: TappedCall;
  /** It is absent before the call. */
  readonly outcome?: CallOutcome;
}

export interface Verdict {
  readonly fails?: boolean;
  /** The child that a read should find, and how long ago it was created. */
  readonly expected?: { readonly id: string; readonly ageMs: number } | undefined;
}

/** A run that takes longer would be taken for one that never ends. */
const maxLagMs = 45_000;

/**
 * The checker cannot wait out the times of a real system in each case. So the protocol is told that
 * a child is visible at once, and a read waits here until one that the checker knows of is.
 */
export function externalTap(report: (report: CallReport) => Promise<Verdict>): ExternalTap {
  const gates = new Map<string, Gate>();
  let calls = 0;
  const wrap: ExternalTap["wrap"] = (real, { owner, key, isKept }) => {
    const { name: type, recover, rateLimit } = real;
    const gate = gates.get(type) ?? new Gate(rateLimit, systemClock.now());
    gates.set(type, gate);
    const tapped = async <T>(
      { desired, ...part }: Pick<TappedCall, "operation" | "id" | "token"> & { desired?: unknown },
      {
        context,
        handler,
      }: { context: ExternalContext; handler: (expectedId?: string) => T | Promise<T> },
    ): Promise<T> => {
      await awaitTurn(gate, context);
      const call = { ...part, number: calls++, type, key, owner, isKept: isKept() };
      const { fails, expected } = await report({ call });
      if (fails) throw new Error("an injected fault");
      const lagMs = expected ? Math.min(real.visibleWithinMs, maxLagMs) - expected.ageMs : 0;
      const [settled] = await Promise.allSettled([
        untilFound(() => handler(expected?.id), { lagMs, gate, context }),
      ]);
      const hasFailed = settled.status === "rejected";
      const id =
        !hasFailed && isRecord(settled.value) && typeof settled.value.id === "string"
          ? settled.value.id
          : undefined;
      const verdict = await report({
        call,
        outcome: { hasFailed, id, fields: digestsOf(desired) },
      });
      if (hasFailed) throw settled.reason;
      if (verdict.fails) throw new Error("an injected loss of the response");
      return settled.value;
    };
    const search: Definition["recover"] = (context) => {
      // The checker answers as a person would.
      const handler = (id?: string): Identified | undefined | Promise<Identified | undefined> =>
        typeof recover === "function"
          ? recover(context)
          : id === undefined
            ? undefined
            : real.get(id, context);
      return tapped({ operation: "recover", token: context.token }, { context, handler });
    };
    const update: Definition["update"] = (found, desired, context) =>
      tapped(
        { operation: "update", id: found.id, desired },
        { context, handler: () => real.update!(found, desired, context) },
      );
    return {
      ...real,
      pollMs: 0,
      visibleWithinMs: 0,
      rateLimit: undefined,
      recover: recover === "retry" ? recover : search,
      ...(real.update && { update }),
      create: (desired, context) =>
        tapped(
          { operation: "create", token: context.token, desired },
          { context, handler: () => real.create(desired, context) },
        ),
      get: (id, context) =>
        tapped({ operation: "get", id }, { context, handler: () => real.get(id, context) }),
      delete: (id, context) =>
        tapped({ operation: "delete", id }, { context, handler: () => real.delete(id, context) }),
    };
  };
  return { secret: Buffer.alloc(32), wrap };
}

async function awaitTurn(gate: Gate, { signal }: ExternalContext): Promise<void> {
  const ticket = {};
  for (
    let ms = gate.pass(ticket, systemClock.now());
    ms > 0;
    ms = gate.pass(ticket, systemClock.now())
  )
    await sleep(ms, { clock: systemClock, signal });
  signal.throwIfAborted();
}

async function untilFound<T>(
  read: () => T | Promise<T>,
  { lagMs, gate, context }: { lagMs: number; gate: Gate; context: ExternalContext },
): Promise<T> {
  const deadline = systemClock.now() + lagMs;
  for (let pauseMs = 50; ; pauseMs = Math.min(2 * pauseMs, 1_000)) {
    const isLast = systemClock.now() >= deadline;
    const found = await read();
    if (found || isLast) return found;
    await sleep(pauseMs, { clock: systemClock, signal: context.signal });
    await awaitTurn(gate, context);
  }
}

function digestsOf(desired: unknown): CallOutcome["fields"] {
  if (desired === undefined) return undefined;
  const fields = Object.entries(isRecord(desired) ? desired : { value: desired });
  return Object.fromEntries(
    fields.flatMap(([name, value]) => (value === undefined ? [] : [[name, digest(value)]])),
  );
}
