import { onAbort } from "../../base/index.ts";
import type { Term } from "../../election/index.ts";
import type { KeyOwnership, OwnershipListener } from "../../queue/index.ts";
import type { OperatorService, ServiceHost } from "../service.ts";

/** Owns every key or none. With a term of leadership, it allows writes only while that lasts. */
export class AllKeys implements KeyOwnership {
  readonly isShared: boolean;
  ownsAny = false;
  #term: Term | undefined;
  readonly #listeners = new Set<OwnershipListener>();

  constructor({ isShared }: { isShared: boolean }) {
    this.isShared = isShared;
  }

  owns(): boolean {
    return this.ownsAny;
  }

  assertMayWrite(): void {
    this.#term?.assertCurrent();
  }

  subscribe(listener: OwnershipListener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  win(term: Term | undefined): void {
    this.#term = term;
    this.ownsAny = true;
    for (const listener of this.#listeners) listener.onWon(() => true);
  }

  async lose(reason?: unknown): Promise<void> {
    this.ownsAny = false;
    await Promise.all([...this.#listeners].map((listener) => listener.onLost(() => true, reason)));
  }
}

/** What a leader does, as opposed to how it comes to lead. */
export interface LeaderWork {
  readonly keys: AllKeys;
  readonly services: readonly OperatorService[];
}

/** For the service that runs the terms: it needs whatever the leader's services do. */
export function needsOfTerms({ services }: LeaderWork): Omit<OperatorService, "create"> {
  return {
    stage: "leader",
    kinds: services.flatMap(({ kinds = [] }) => kinds),
    warnings: services.flatMap(({ warnings = [] }) => warnings),
    permissions: (deployment) =>
      services.flatMap((service) => service.permissions?.(deployment) ?? []),
  };
}

/**
 * Starts the leader's work as a child group, which is halted when the term ends. Without an election
 * there is no term, and it lasts as long as the operator.
 */
export async function beginTerm(
  term: Term | undefined,
  { host, keys, services }: LeaderWork & { readonly host: ServiceHost },
): Promise<ServiceHost["group"]> {
  const client = host.client.with({ signal: term?.signal, guard: term?.assertCurrent });
  const group = host.group.child({ client });
  for (const service of services) group.add(service);
  // The controllers outlive the term, to keep their caches warm. Only their keys are part of it.
  group.add({
    stage: "leader",
    create({ halted }) {
      onAbort(halted, () => void keys.lose(halted.reason));
      return { start: () => keys.win(term), stop: () => keys.lose() };
    },
  });
  onAbort(term?.signal, () => group.halt(term?.signal.reason));
  await group.start();
  return group;
}
