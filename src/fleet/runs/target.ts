// A run's client and its options for children, in one other cluster.
import { callAll, ignore } from "../../base/index.ts";
import {
  RemoteInventory,
  withCluster,
  type ChildMemory,
  type ChildrenOptions,
} from "../../children/index.ts";
import { actionFailed, type ApiClient, type Trace } from "../../client/index.ts";
import { clusterOf } from "../../cluster/index.ts";
import type { RunObserver, Sources } from "../../reads/index.ts";
import { Flow } from "../../transport/index.ts";
import type { Member } from "../member.ts";
import type { RunSetting } from "./run-setting.ts";

export const crowded = "too many runs are waiting for this cluster already";

function clientFor(member: Member, run: RunSetting): ApiClient {
  const { home, aborting: signal } = run;
  const { name: cluster, waits, client } = member;
  const trace: Trace = (action) => {
    if (waits.isCrowdedFor(run))
      throw actionFailed(action as never, { code: 429, reason: "TooManyRequests", text: crowded });
    return callAll([waits.begin(run), run.trace?.({ ...action, cluster }) ?? ignore]);
  };
  return client.with({
    signal,
    trace,
    guard: ({ action }) => home.client.assertMayWrite(action),
    onWrite: observerFor(member, run).onWrite,
    fieldManager: home.fieldManager,
    writes: clusterOf(client).informers,
    flow: new Flow(),
  });
}

/** What the user's code gets as a cluster's `client`. */
export function userClientFor(member: Member, run: RunSetting): ApiClient {
  const trace = observerFor(member, run).onRequest;
  return clientFor(member, run).with({ origin: { type: "reconciler" }, trace });
}

function observerFor({ name: cluster }: Member, { home: { observer } }: RunSetting): RunObserver {
  return {
    onRead: (read) => observer.onRead({ cluster, ...read }),
    onWrite: ({ request, origin }) =>
      observer.onWrite({ origin, request: { ...request, action: { cluster, ...request.action } } }),
    onRequest: (action) => observer.onRequest({ cluster, ...action }),
  };
}

/** For a member that is connected. */
export function optionsFor(
  member: Member,
  { run, sources, hub }: { run: RunSetting; sources: Sources; hub: string },
): ChildrenOptions {
  const { home } = run;
  const client = clientFor(member, run);
  return {
    ...home,
    hub,
    client,
    sources,
    operatorClient: client,
    cluster: member.connected!,
    memory: memoryFor(member, run),
    observer: observerFor(member, run),
    inventory:
      home.inventory && new RemoteInventory(home.inventory, { name: member.name, id: member.id }),
    report: ({ reason, message }) =>
      home.report({ reason, message: `In the cluster ${member.name}: ${message}` }),
  };
}

function memoryFor(
  { name, id }: Member,
  { memory: { clusters }, home: { memory: own } }: RunSetting,
): ChildMemory {
  const known = clusters.get(name);
  const memory =
    known !== undefined && known.id === id
      ? known
      : { id, children: undefined, foreignChildren: undefined, unsureCreates: undefined };
  clusters.set(name, memory);
  return Object.assign(memory, {
    inventory: undefined,
    deletion: own.deletion,
    noteOwnWrite: own.noteOwnWrite.bind(own),
  });
}

/** Brings the inventory's entry up to date, if the Secret has come back or leads elsewhere. */
export async function noteIdentity({ name, id }: Member, { home }: RunSetting): Promise<void> {
  const known = home.inventory?.data.clusters?.get(name);
  if (known === undefined || ((id ?? known.id) === known.id && known.goneAt === undefined)) return;
  await home.inventory!.update((data) => {
    const places = data.clusters?.get(name)?.places ?? [];
    return withCluster(data, { name, entry: { id: id ?? known.id, places } });
  });
  if (id === undefined || id === (known.id ?? id)) return;
  const message = `The Secret ${name} now leads to a different cluster. The children in the earlier one were kept. Delete them if nothing needs them`;
  home.report({ reason: "ChildrenKept", message });
}
