import { checkNumbers, checkOptionNames } from "../base/index.ts";
import { parseFilter, selectionOptionNames, type Filter } from "../cache/index.ts";
import { checkJqText } from "../jq/index.ts";
import { checkKind, type Kind } from "../resource/index.ts";
import type { ChangeType, MonitorOptions } from "./types.ts";

export const changeTypes: readonly ChangeType[] = ["added", "modified", "deleted"];

const known = [
  ...selectionOptionNames,
  ..."client apiVersion names select jq jqTimeoutMs types keepObjects maxBacklog".split(" "),
  ..."name logger metrics signal".split(" "),
];

/** Fails on a mistake that can be seen without the server. */
export function checkMonitorOptions(
  kind: Kind | string,
  options: Partial<MonitorOptions<never>>,
): Filter {
  checkOptionNames(options, { of: "monitor", known });
  const { select, jq, types = [], maxBacklog, jqTimeoutMs } = options;
  if (typeof kind !== "string") checkKind(kind);
  if (select !== undefined && jq !== undefined) throw new TypeError("Give select or jq, not both");
  if (select !== undefined && typeof select !== "function") {
    throw new TypeError("select must be a function. For a jq filter, use the option jq");
  }
  if (jq !== undefined) checkJqText(jq);
  if (!Array.isArray(types) || !types.every((type) => changeTypes.includes(type))) {
    throw new TypeError(`types must be a list of: ${changeTypes.join(", ")}`);
  }
  checkNumbers({ maxBacklog }, { isInteger: true });
  checkNumbers({ jqTimeoutMs });
  return parseFilter(options);
}
