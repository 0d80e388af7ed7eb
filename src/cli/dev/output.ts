import { describeTrigger, inCluster, type Stat } from "../../controller/index.ts";
import type { RecordedEvent } from "../../events/index.ts";
import { formatKey } from "../../resource/index.ts";

export function show(line: string): void {
  console.log(`${new Date().toTimeString().slice(0, 8)}  ${line.replace(/\p{Cc}+/gu, " ")}`);
}

export function showRun(stat: Stat): void {
  if (stat.type !== "reconcile") return;
  const why = stat.triggers.map(describeTrigger).join(", ");
  show(
    `${stat.controller} ${inCluster(stat.key, stat.cluster)}  ${stat.result}, took ${Math.round(stat.durationMs)} ms  (${why})`,
  );
}

export function showEvent({ type, reason, regarding, message }: RecordedEvent): void {
  show(`Event on ${regarding.kind} ${formatKey(regarding)}  ${type} ${reason}: ${message}`);
}
