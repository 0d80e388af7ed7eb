import type { Cancellation, Logger } from "../base/index.ts";
import type { ApiClient } from "../client/index.ts";
import type { JsonCodec } from "../crd/index.ts";
import type { CustomResourceDefinition, ValidatingWebhookConfiguration } from "../kinds/index.ts";
import type { DeclaredSource, SourceSet } from "../reads/index.ts";
import type { Draft, Kind, KubeObject } from "../resource/index.ts";
import type { AdmissionOperation } from "./admission/options.ts";

/** The `request` of an AdmissionReview. */
export interface AdmissionRequest {
  readonly uid: string;
  readonly operation: AdmissionOperation;
  readonly kind?: { readonly group: string; readonly kind: string };
  readonly subResource?: string;
  readonly name?: string;
  readonly namespace?: string;
  readonly userInfo?: { readonly username?: string; readonly groups?: readonly string[] };
  readonly object?: KubeObject | null;
  readonly oldObject?: KubeObject | null;
  readonly dryRun?: boolean;
}

/** The `response` of an AdmissionReview, less its UID. */
export interface AdmissionResponse {
  readonly allowed: boolean;
  readonly status?: object | undefined;
  readonly warnings?: readonly string[] | undefined;
  /** A JSON patch, in base64. */
  readonly patch?: string | undefined;
}

/** What one call of a webhook has to work with. */
export interface Call {
  readonly aborting: Cancellation;
  readonly json: JsonCodec;
  readonly logger: Logger;
  /** Throws unless the API server has made this call. Whatever reads must ask first. */
  readonly checkCaller: () => void;
  /** The operator's client, for the time of the call. It checks the caller. */
  readonly ownClient: () => ApiClient;
  /** A conversion has none. */
  readonly sources: SourceSet | undefined;
  /** Resolves when the sources have synced. */
  readonly synced: () => Promise<void>;
}

/** Where an operator is deployed, as far as its webhooks' selectors depend on it. */
export interface OperatorNamespaces {
  readonly namespace: string;
  readonly namespaces: readonly string[] | undefined;
}

export type WebhookEntry = Draft<NonNullable<ValidatingWebhookConfiguration["webhooks"]>[number]>;

/** One entry of a webhook configuration, and what serves it. */
export interface AdmissionWebhook {
  readonly type: "validate" | "mutate";
  readonly name: string;
  readonly path: string;
  readonly timeoutMs: number;
  readonly kind?: Kind;
  /** Its responses could show what only the operator may read. */
  readonly mayRead: boolean;
  readonly sources: readonly DeclaredSource[];
  /** What Keelson itself reads live to serve it. */
  readonly gets?: readonly {
    readonly kind: Kind;
    readonly namespaces?: readonly string[] | undefined;
    readonly names?: readonly string[] | undefined;
  }[];
  /** Its entry ignores a failed call only so that an outage blocks nothing. */
  readonly deniesOnFailure?: boolean;
  /** All of the entry but its `clientConfig`. */
  entry(around: OperatorNamespaces): WebhookEntry;
  review(request: AdmissionRequest, call: Call): Promise<AdmissionResponse>;
}

/** The `request` of a ConversionReview. */
export interface ConversionRequest {
  readonly uid: string;
  readonly desiredAPIVersion: string;
  readonly objects: readonly KubeObject[];
}

/** The conversion of one CRD. */
export interface ConversionWebhook {
  readonly crdName: string;
  readonly path: string;
  /** Told of the CRD whenever that has been read. */
  noteInstalled?(crd: CustomResourceDefinition): void;
  /** An error's text stays in the log. */
  convert(request: ConversionRequest, call: Call): Promise<readonly unknown[]>;
}

/** All that one server answers. */
export interface Webhooks {
  readonly admission: readonly AdmissionWebhook[];
  readonly conversion: readonly ConversionWebhook[];
}
