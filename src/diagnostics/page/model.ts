// What the operator and the page's script say to each other. Times are in milliseconds since 1970, on the operator's clock.

/** The gravest comes first. */
export const troubles = ["failing", "stuck", "looping", "not-ready", "waiting", "paused"] as const;
export type Trouble = (typeof troubles)[number];

/** What the page asks for. It is also the page's address, so each value is text. */
export interface Query {
  readonly filter?: string | undefined;
  /** Only the objects with this trouble. */
  readonly show?: string | undefined;
  readonly page?: string | undefined;
  /** With `key`, the chosen object. */
  readonly controller?: string | undefined;
  readonly key?: string | undefined;
  /** The page of its children. */
  readonly children?: string | undefined;
}

/** Under `keelson dev` the page is also served while there is no operator. */
export type Reply = { readonly state: PageState } | { readonly outage: Outage };

export interface Outage {
  readonly title: string;
  readonly error?: string | undefined;
}

export interface PageState {
  readonly name: string;
  readonly phase: string;
  readonly now: number;
  /** What holds up the operator, a controller or a cluster as a whole. */
  readonly notices: readonly string[];
  /** Of the objects that match the filter. One with several troubles is counted for each. */
  readonly counts: Readonly<Record<Trouble | "all", number>>;
  readonly rows: Paged<Row>;
  /** `loading`: its cache cannot tell yet whether it exists. */
  readonly object: Detail | "gone" | "loading" | undefined;
}

export interface Paged<T> {
  readonly items: readonly T[];
  /** From 1. It is the last page if a later one was asked for. */
  readonly page: number;
  readonly pageSize: number;
  readonly total: number;
}

/** One answer to "what is wrong, and why?". Without a trouble, it only explains. */
export interface Finding {
  readonly trouble?: Trouble | undefined;
  readonly title: string;
  readonly since?: number | undefined;
  readonly text?: string | undefined;
  /** The file and line at which an error has left the user's code. */
  readonly where?: string | undefined;
}

/** One object of one controller. */
export interface Row {
  readonly controller: string;
  readonly kind: string;
  readonly key: string;
  readonly isReady: boolean;
  /** The gravest comes first. */
  readonly findings: readonly Finding[];
}

export interface Detail extends Row {
  /** `change`: no run is planned. */
  readonly nextRun: number | "running" | "due" | "change" | "never";
  readonly conditions: readonly ShownCondition[];
  readonly children: Paged<Child>;
  /** Newest first. */
  readonly runs: readonly ShownRun[];
}

export interface ShownCondition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  /** It was set for an earlier generation of the object. */
  readonly isOutdated: boolean;
}

export interface Child {
  readonly name: string;
  /** Unless it is in the controller's own cluster. */
  readonly place?: string | undefined;
  readonly state: "failed" | "progressing" | "ready" | "exists";
  readonly message: string;
}

export interface ShownRun {
  readonly id: string;
  readonly startedAt: number;
  readonly durationMs: number;
  /** As in `explain`, or `running`. */
  readonly result: string;
  readonly triggers: readonly string[];
  /** The IDs of the runs just before it that did the same, which are left out. */
  readonly repeats: readonly string[];
  readonly error?: Pick<Finding, "text" | "where"> | undefined;
  readonly reads: readonly { readonly text: string; readonly isMissing: boolean }[];
  readonly writes: readonly ShownWrite[];
  /** How many more writes have only kept Keelson's inventory of the children. */
  readonly inventoryWrites: number;
  readonly events: readonly {
    readonly type: string;
    readonly reason: string;
    readonly message: string;
  }[];
}

export interface ShownWrite {
  readonly object: string;
  readonly verb: string;
  readonly outcome: string;
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  /** The values are JSON. */
  readonly fields: readonly {
    readonly path: string;
    readonly before?: string | undefined;
    readonly after?: string | undefined;
  }[];
}
