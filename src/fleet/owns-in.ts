import { isAnyKind, kindId, type Kind } from "../resource/index.ts";
import type { RunSetting } from "./runs/run-setting.ts";

/** Whether any of the items lets the controller have children of the kind. */
export function ownsIn(items: RunSetting["items"], kind: Kind): boolean {
  return items.some(
    (item) =>
      item.role === "owns" &&
      (isAnyKind(item.kind) || isAnyKind(kind) || kindId(item.kind) === kindId(kind)),
  );
}
