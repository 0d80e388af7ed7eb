import type { Filter } from "../cache/index.ts";
import type { MetadataOf } from "../client/index.ts";
import type { ControllerOptions } from "../controller/index.ts";
import type { Crd, Resource } from "../crd/index.ts";
import type { Explanation } from "../diagnostics/index.ts";
import type { AnyExternal, ExternalTap } from "../external/index.ts";
import type { Fleet, KindSource } from "../reads/index.ts";
import type { Draft, Kind, KubeObject, ObjectKey } from "../resource/index.ts";
import type { Settings, SettingsOptions } from "../settings/index.ts";
import type {
  WebhookConfiguration,
  DefaultOperation,
  MutatorOptions,
  AdmissionOperation,
  ValidatorOptions,
} from "../webhook/index.ts";
import type { Inspection } from "./inspection.ts";
import type { Manager } from "./manager.ts";
import type { OperatorOverrides } from "./options.ts";
import type { RbacObject } from "./rbac/objects.ts";
import type { FleetOptions } from "./services/fleets.ts";
import type { OperatorMonitorOptions, TaskOptions } from "./services/tasks.ts";

/** What `operator.controller` returns. */
export interface ControllerHandle {
  /** Runs the key soon, with `in` in each cluster. On a standby it does nothing, as a new leader runs every key. Nor does it for another shard's key. */
  enqueue(key: ObjectKey): void;
  /**
   * Stops the controller, and resolves when its runs have finished and its name is free. Its objects
   * keep their children and their finalizers. Do not await it in one of its own runs.
   */
  remove(): Promise<void>;
}

/** What must be installed for an operator to run. */
export interface Requirements {
  /** The kinds that it uses and that were made by `defineResource`. */
  readonly resources: readonly Resource[];
  /** Roles and bindings with the least privilege, for the ServiceAccount. */
  readonly rbac: readonly RbacObject[];
  /** What each other cluster must grant, to a ServiceAccount of the same name and namespace there. */
  readonly remoteRbac: readonly RbacObject[];
  readonly warnings: readonly string[];
  /** The ports that the operator's own options name. */
  readonly ports: { readonly health?: number | undefined; readonly metrics?: number | undefined };
  readonly shutdownTimeoutMs: number;
  /** The CRDs of `resources`, with the conversion webhook of those that it converts. */
  readonly crds: readonly Crd[];
  /** If it has validators, mutators or conversions. */
  readonly webhooks?:
    | {
        readonly port: number;
        readonly service: {
          readonly name: string;
          readonly namespace: string;
          readonly port: number;
        };
        /** The mutating and the validating configuration, where it has such webhooks. */
        readonly configurations: readonly Draft<WebhookConfiguration>[];
      }
    | undefined;
}

/** Controllers, webhooks and tasks that run together. Only `createOperator` makes one, and it may gain members in any release. */
export interface Operator {
  readonly name: string;

  /** One that is added while the operator runs starts at once, and lasts until that `run` ends. */
  controller<
    T extends KubeObject,
    const Owned extends KindSource | AnyExternal = never,
    const Read extends KindSource = never,
    Watched extends readonly Kind[] = [],
    IsMetadata extends boolean = false,
  >(
    kind: Kind<T>,
    options: ControllerOptions<
      NoInfer<[IsMetadata] extends [true] ? MetadataOf<T> : T>,
      Owned,
      Read,
      Watched
    > & {
      /** Caches only the `metadata` of the controller's own kind, which is then all that `reconcile` gets. */
      readonly metadataOnly?: IsMetadata | undefined;
    },
  ): ControllerHandle;

  /** Accepts or rejects writes of the kind. For one from `defineResource`, it enforces the whole schema first. */
  validator<
    K extends Kind,
    const Read extends KindSource = never,
    const Subresource extends string | undefined = undefined,
    const Op extends AdmissionOperation = DefaultOperation<Subresource>,
  >(
    kind: K,
    options?: ValidatorOptions<K, Read, Op, Subresource>,
  ): void;
  /** Edits objects of the kind before they are stored. */
  mutator<
    K extends Kind,
    const Read extends KindSource = never,
    const Op extends "CREATE" | "UPDATE" = "CREATE" | "UPDATE",
    const Subresource extends string | undefined = undefined,
  >(
    kind: K,
    options: MutatorOptions<K, Read, Op, Subresource>,
  ): void;
  /** A value that follows a ConfigMap. It is loaded before any controller starts. */
  settings<T>(options: SettingsOptions<T>): Settings<T>;

  /** Other clusters, each of which is a Secret with a kubeconfig. The result is for `in` and `ctx.clusters`. */
  clusters(options: FleetOptions): Fleet;

  /** Background work that starts and stops with the operator. */
  task(options: TaskOptions): void;

  /** A monitor that starts and stops with the operator, and whose permissions are derived. */
  monitor<T extends KubeObject, V = unknown>(
    kind: Kind<T>,
    options: OperatorMonitorOptions<NoInfer<T>, V>,
  ): void;

  /**
   * Runs until the signal fires. It resolves after the stop, and rejects on a fatal error or lost
   * leadership. Other options replace those of `createOperator` for this run.
   */
  run(options?: OperatorOverrides & { readonly signal?: AbortSignal | undefined }): Promise<void>;

  inspect(): Inspection;
  /** Why a key has run lately, and what it did. With several controllers or clusters that know the key, name one. */
  explain(
    key: ObjectKey | string,
    options?: { readonly controller?: string | undefined; readonly cluster?: string | undefined },
  ): Explanation;

  /** For a deployment in `namespace`. The ServiceAccount's name defaults to the operator's. */
  requirements(
    options: OperatorOverrides & {
      readonly namespace: string;
      readonly serviceAccount?: string | undefined;
    },
  ): Requirements;
}

/** What the test kit, the checker and `keelson dev` need of an operator, which may be from another copy of the package. */
export interface OperatorInternals {
  /** Of the present `run`. */
  readonly running: Manager | undefined;
  /** The kinds that it controls, admits or converts. */
  readonly served: readonly Kind[];
  /** Those of them that it controls in other clusters. */
  readonly servedRemotely: readonly Kind[];
  /** Which Secrets each of its fleets takes. */
  readonly fleets: readonly Filter[];
  /** For a run whose role was made from the operator's own requirements. */
  skipPermissionCheck(): void;
  /** Its runs remember the texts of errors and changed values, for the page of `keelson dev`. */
  keepDetails(): void;
  tapExternalCalls(tap: ExternalTap): void;
}

export const internals = Symbol.for("keelson.internals");

export function internalsOf(operator: Operator): OperatorInternals {
  const found = (operator as { [internals]?: () => OperatorInternals } | undefined)?.[internals];
  if (found === undefined)
    throw new TypeError(
      "The operator must be the result of createOperator, from this release of keelson",
    );
  return found();
}
