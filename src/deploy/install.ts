import type { Requirements } from "../operator/index.ts";
import type { Condition } from "./template.ts";

/** What the user has chosen on the command line. */
export interface Choices {
  readonly image: string;
  readonly namespace?: string | undefined;
  readonly namespaces?: readonly string[] | undefined;
  readonly certManager?: boolean | undefined;
  readonly shards?: number | undefined;
}

export type Ports = Readonly<Record<"health" | "metrics" | "webhook", number>>;

/** One install of an operator. In a chart, its names are placeholders and its conditions are Helm's. */
export interface Install {
  readonly name: string;
  readonly namespace: string;
  /** The ServiceAccount. */
  readonly account: string;
  readonly needs: Requirements;
  readonly ports: Ports;
  readonly selector: Readonly<Record<string, string>>;
  readonly labels: Readonly<Record<string, string>>;
  readonly usesCertManager: Condition;
  readonly isSharded: Condition;
}

export const defaultPorts = { health: 8081, metrics: 8080 };
export const certDir = "/var/run/keelson/webhook";

export function portsOf({ ports, webhooks }: Requirements): Ports {
  return {
    health: ports.health || defaultPorts.health,
    metrics: ports.metrics || defaultPorts.metrics,
    webhook: webhooks?.port || 9443,
  };
}

export function metadataOf(
  { name: own, namespace, labels }: Install,
  name = own,
): { name: string; namespace: string; labels: Install["labels"] } {
  return { name, namespace, labels };
}
