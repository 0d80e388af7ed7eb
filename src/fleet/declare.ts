import { checkNumbers, checkOptionNames } from "../base/index.ts";
import { checkNamespaces, parseFilter, type Filter } from "../cache/index.ts";
import type { Fleet } from "../reads/index.ts";
import type { LabelSelector } from "../resource/index.ts";

/** Which Secrets stand for clusters. */
export interface FleetSelection {
  readonly labels: LabelSelector;
  /** Where those Secrets are. Default: the operator's namespaces. */
  readonly namespaces?: readonly string[] | undefined;
  /** The most JSON that one kind may take in the cache of one cluster, or in a live list. Default: 128 MiB. */
  readonly maxCacheBytes?: number | undefined;
  /** Lets the Secrets in these namespaces name these exec plugins. Their authors choose the arguments and the server, and get what the plugin prints. */
  readonly allowExec?:
    { readonly commands: readonly string[]; readonly namespaces: readonly string[] } | undefined;
}

interface FleetDeclaration {
  readonly filter: Filter;
  readonly maxCacheBytes: number;
  readonly allowExec: FleetSelection["allowExec"];
}

export function declareFleet(options: FleetSelection): Fleet {
  const { labels, namespaces, allowExec, maxCacheBytes = 128 * 2 ** 20 } = options;
  checkNumbers({ maxCacheBytes });
  const filter = parseFilter({ labels, namespaces });
  if (filter.labels.length === 0)
    throw new TypeError(
      "operator.clusters needs labels, which tell the Secrets of clusters from all others",
    );
  if (allowExec !== undefined) {
    checkOptionNames(allowExec, { of: "allowExec", known: ["commands", "namespaces"] });
    const { commands } = allowExec;
    const hasCommands =
      Array.isArray(commands) &&
      commands.length > 0 &&
      commands.every((each) => typeof each === "string");
    if (!hasCommands || !allowExec.namespaces?.length)
      throw new TypeError(
        "allowExec needs a list of commands, and a list of the namespaces whose Secrets may run them",
      );
    checkNamespaces(allowExec.namespaces);
  }
  return Object.freeze({ "~fleet": { filter, allowExec, maxCacheBytes } });
}

export function declarationOf(fleet: Fleet): FleetDeclaration {
  return fleet["~fleet"] as FleetDeclaration;
}
