import type { OutgoingHttpHeaders } from "node:http";
import type { Signal } from "../base/index.ts";
import type { BodySink, Lane } from "../transport/index.ts";
import { methods, type Action, type Query } from "./request.ts";

export interface ApiRequest {
  readonly action: Action;
  readonly query?: Query | undefined;
  readonly accept?: string | undefined;
  readonly contentType?: string | undefined;
  readonly body?: unknown;
  readonly lane?: Lane | undefined;
  readonly timeoutMs?: number | undefined;
  readonly signal?: Signal | undefined;
  /** A `Retry-After` in the response goes to the caller, and is not waited out. */
  readonly isSentOnce?: boolean | undefined;
  readonly sink?: BodySink | undefined;
  /** Headers that ask to switch protocols. The response then has the socket. It counts as a write. */
  readonly upgrade?: OutgoingHttpHeaders | undefined;
}

export function isWrite({ action, upgrade }: ApiRequest): boolean {
  return methods[action.verb] !== "GET" || upgrade !== undefined;
}
