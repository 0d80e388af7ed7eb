import type { Schema } from "../../crd/index.ts";
import type { KindSource } from "../../reads/index.ts";
import type { Kind, KubeObject } from "../../resource/index.ts";
import type { AdmissionWebhook } from "../declarations.ts";
import type { AdmissionContext, AdmissionOperation } from "./options.ts";

export type Handler = (
  object: KubeObject,
  ctx: AdmissionContext<KubeObject, KindSource, AdmissionOperation>,
) => unknown;

/** A validator or a mutator, as its user declared it. */
export interface Admission {
  readonly type: AdmissionWebhook["type"];
  readonly kind: Kind;
  readonly handler: Handler | undefined;
  /** The schema to enforce first. */
  readonly schema: Schema | undefined;
  /** The server fills in defaults on the new object, but not on a stored one that it has converted. */
  readonly withDefaults: (object: KubeObject) => KubeObject & { spec?: unknown };
}
