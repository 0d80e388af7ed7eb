import type { Logger } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import type { ObjectRecorder } from "../events/index.ts";
import type { AnyExternal, External, ManageOptions } from "../external/index.ts";
import type { ClustersOptions } from "../fleet/index.ts";
import type { ApplyAllOptions, Preview } from "../manifests/index.ts";
import type { Cached, CachedListOptions, Declared, Fleet, Undeclared } from "../reads/index.ts";
import type {
  ConditionUpdate,
  Draft,
  Frozen,
  Kind,
  KubeObject,
  Labels,
  ObjectKey,
  ObjectOf,
  Readiness,
} from "../resource/index.ts";

/** A kind's own status fields. `undefined` removes one. */
export type StatusFields<T> = "status" extends keyof T
  ? {
      readonly [K in Exclude<keyof NonNullable<T["status"]>, "conditions">]?:
        Frozen<NonNullable<T["status"]>[K]> | undefined;
    } & {
      readonly conditions?: never;
    }
  : string extends keyof T
    ? Readonly<Record<string, unknown>>
    : never;

/** One reason for a run. It is a diagnostic: a reconciler must do the same whatever the reason. */
export interface Trigger {
  readonly type:
    | "start"
    | "added"
    | "modified"
    | "owned"
    | "read"
    | "watched"
    | "cluster"
    | "settings"
    | "enqueued"
    | "resync"
    | "requeue"
    | "retry";
  /** The other object that changed, such as `ConfigMap shop/plan`. */
  readonly source?: string;
}

/**
 * What a run gets. Its members work when destructured. `Owned` and `Read` are the items of `owns`
 * and `reads`: `Context<Tenant, typeof Namespace, typeof ConfigMap>`.
 *
 * It may gain members in any release, so give a test's stand-in the type `Pick<Context, ...>`.
 */
export interface Context<T extends KubeObject = KubeObject, Owned = never, Read = never> {
  /** From the cache, and never older than this operator's writes. A later change runs this again. */
  readonly get: <K extends Declared<"add the kind to owns or reads", Owned | Read | Kind<T>>>(
    kind: K,
    key: ObjectKey,
  ) => Promise<Cached<Owned | Read | Kind<T>, K> | undefined>;

  /** Like `get`, sorted by namespace and name. The namespace defaults to the object's own. */
  readonly list: <K extends Declared<"add the kind to owns or reads", Owned | Read | Kind<T>>>(
    kind: K,
    options?: CachedListOptions & {
      /** Only this object's children. */
      readonly owned?: boolean | undefined;
    },
  ) => Promise<Cached<Owned | Read | Kind<T>, K>[]>;
  /**
   * Makes a child look like this, by server-side apply. Refuses an existing object that is not this
   * owner's, unless `adopt` is set and it has no controller. Sends nothing if nothing has changed.
   */
  readonly apply: <K extends Declared<"add the kind to owns, as reads is not enough", Owned>>(
    kind: K,
    object: Draft<ObjectOf<K>>,
    options?: {
      readonly adopt?: boolean | undefined;
      /** Deletes and creates the child if the server refuses the change as immutable. */
      readonly recreate?: boolean | undefined;
    },
  ) => Promise<Cached<Owned, K>>;

  /** Creates a missing child, and otherwise gives the stored one untouched. `prune` counts it as applied. */
  readonly ensure: <K extends Declared<"add the kind to owns, as reads is not enough", Owned>>(
    kind: K,
    object: Draft<ObjectOf<K>>,
    options?: { readonly adopt?: boolean | undefined },
  ) => Promise<Cached<Owned, K>>;

  /**
   * Always creates, so list first. It takes `generateName`. After a response is lost, the next run
   * sees the child if it was created. `prune` spares it.
   */
  readonly create: <K extends Declared<"add the kind to owns, as reads is not enough", Owned>>(
    kind: K,
    object: Draft<ObjectOf<K>>,
  ) => Promise<Cached<Owned, K>>;
  /** Deletes a child, and says whether it existed. Refuses an object that this owner does not control. */
  readonly delete: (
    kind: Declared<"add the kind to owns, as reads is not enough", Owned>,
    key: ObjectKey,
  ) => Promise<boolean>;

  /**
   * Makes the owner's list of children equal to these manifests. It applies them in dependency order,
   * prunes what an earlier call applied, and gives their readiness. It throws if any is rejected.
   */
  readonly applyAll: {
    (
      manifests: readonly unknown[],
      options: ApplyAllOptions & { readonly dryRun: true },
    ): Promise<Preview>;
    (manifests: readonly unknown[], options?: ApplyAllOptions): Promise<Readiness>;
  };

  /** Makes a child in another system exist and match, and gives what was found or made. */
  readonly manage: <Desired, Found extends { readonly id: string }>(
    type: External<Desired, Found> & NoInfer<Owned | Undeclared<"add the type to owns">>,
    desired: NoInfer<Desired>,
    options?: ManageOptions,
  ) => Promise<Found>;

  /** The clusters whose Secrets are in the object's namespace, sorted by name. A change of that list, or of the state of one that the run has used, runs this again. */
  readonly clusters: (
    fleet: Fleet,
    options?: ClustersOptions,
  ) => Promise<RemoteCluster<Owned, Read>[]>;
  /** For a controller with `in`, the object's cluster. Otherwise its name is empty. */
  readonly cluster: { readonly name: string; readonly labels: Labels };

  /** Deletes the children of the kind that this controller made for the object, and this run has not applied or managed. It does so in other clusters too. */
  readonly prune: (
    kind:
      Declared<"add the kind to owns, as reads is not enough", Owned> | Extract<Owned, AnyExternal>,
  ) => Promise<void>;

  /**
   * Top-level keys replace, and the rest stays. Written once after the run, if changed. A function
   * gets the stored fields, and is called again with the newer ones after a conflict.
   */
  readonly setStatus: (
    fields: StatusFields<T> | ((status: StatusFields<T>) => StatusFields<T>),
  ) => void;
  readonly setCondition: (condition: ConditionUpdate) => void;
  /** Stores the fields and conditions that have been set, before the run goes on. It rejects if they cannot be stored. */
  readonly saveStatus: () => Promise<void>;

  /** The current value of `operator.settings(...)`. A change runs this again. */
  readonly settings: <V>(settings: { readonly current: V }) => V;

  /** The time on the operator's clock. */
  readonly now: () => Date;

  /** Events about the object. */
  readonly events: ObjectRecorder;
  readonly stats: {
    /** Adds to `keelson_reconciler_counts_total`. A controller has at most 100 names. */
    readonly count: (name: string, amount?: number) => void;
  };
  /** For live reads and other writes. It obeys `signal`, and cached reads see its writes. */
  readonly client: Client;
  readonly log: Logger;
  /** Fires on the timeout, on lost leadership, at the shutdown deadline, and when the run ends. */
  readonly signal: AbortSignal;
  readonly triggers: readonly Trigger[];
}

/** Another cluster, within one run. Its members for reads and children take the kinds that are declared with `in`. */
export interface RemoteCluster<Owned = never, Read = never> extends Pick<
  Context<never, Exclude<Owned, AnyExternal>, Read>,
  "get" | "list" | "apply" | "ensure" | "create" | "delete" | "applyAll" | "prune" | "client"
> {
  /** Its Secret's `namespace/name`. */
  readonly name: string;
  /** Its Secret's. */
  readonly labels: Labels;
  /** Today one of `connecting`, `connected`, `unreachable` and `invalid`. More may come. To read it connects the cluster. */
  readonly state: string;
}
