import type { LiveMonitor, Monitor, MonitorItem, MonitorUpdate } from "../monitor/index.ts";
import { formatKey } from "../resource/index.ts";
import { watchEvents, type Binding } from "./config/bindings.ts";
import type { AnyBinding } from "./config/hook-config.ts";

export interface LiveBinding extends Binding {
  readonly monitor: LiveMonitor;
}

type ShownBinding = Binding & { readonly monitor: Pick<Monitor, "snapshot"> };

export interface BindingUpdate {
  readonly binding: LiveBinding;
  readonly update: MonitorUpdate;
}

/** The snapshots that a binding includes, as of this call. Those of a group that share a name are joined. */
export function snapshotsFor(
  { group, snapshotsFrom }: AnyBinding,
  all: readonly ShownBinding[],
): Record<string, object[]> | undefined {
  const snapshots = new Map<string, object[]>();
  for (const other of all) {
    if (!snapshotsFrom.includes(other.name) && (group === undefined || other.group !== group))
      continue;
    snapshots.set(other.name, [
      ...(snapshots.get(other.name) ?? []),
      ...other.monitor.snapshot().map((item) => shaped(item, other)),
    ]);
  }
  return snapshots.size === 0 ? undefined : Object.fromEntries(snapshots);
}

/** An update in shell-operator's shape. */
export function bindingContext(
  { binding, update }: { binding: Binding; update: MonitorUpdate },
  snapshots: ReturnType<typeof snapshotsFor>,
): object {
  const { name, group } = binding;
  if (group !== undefined) return { binding: name, type: "Group", groupName: group, snapshots };
  if (update.type === "snapshot") {
    return {
      binding: name,
      type: "Synchronization",
      objects: update.items.map((item) => shaped(item, binding)),
      snapshots,
    };
  }
  return {
    binding: name,
    type: "Event",
    watchEvent: watchEvents[update.type],
    ...shaped(update.item, binding),
    snapshots,
  };
}

function shaped(item: MonitorItem, { options }: Binding): object {
  return { object: item.object, ...(options.jq !== undefined && { filterResult: item.value }) };
}

/** An update for a person to read. */
export function readableLines(
  { binding, update }: BindingUpdate,
  { showsBinding }: { showsBinding: boolean },
): string {
  const time = new Date().toTimeString().slice(0, 8);
  const hasValue = binding.options.jq !== undefined;
  const line = (word: string, text: string): string =>
    // Names and values are other people's text, and must not steer the terminal.
    `${[time, showsBinding && binding.name, word.padEnd(8), text]
      .filter(Boolean)
      .join("  ")
      .replace(/\p{Cc}/gu, "\ufffd")}\n`;
  const about = (item: MonitorItem, before = ""): string =>
    formatKey(item.ref) + (hasValue ? `  ${before}${JSON.stringify(item.value)}` : "");

  if (update.type === "snapshot") {
    const count = update.items.length;
    return (
      line("snapshot", `${count} ${count === 1 ? "object" : "objects"}`) +
      update.items.map((item) => line("present", about(item))).join("")
    );
  }
  if (update.type === "modified")
    return line(
      "modified",
      about(update.item, hasValue ? `${JSON.stringify(update.previous)} -> ` : ""),
    );
  const hasLeft = update.type === "deleted" && update.cause === "out-of-scope";
  return line(hasLeft ? "left" : update.type, about(update.item));
}
