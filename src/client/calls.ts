import { checkNumbers, checkOptionNames, quote } from "../base/index.ts";
import { Pod, ServiceAccount } from "../kinds/index.ts";
import {
  checkKind,
  formatFieldSelector,
  formatLabelSelector,
  parseFieldSelector,
  parseLabelSelector,
  type Kind,
  type ObjectKey,
} from "../resource/index.ts";
import { isApiError } from "./api-error.ts";
import type { ApiRequest } from "./api-request.ts";
import type { DeleteOptions, ListOptions, RawRequest, TokenOptions } from "./client.ts";
import type { Action, Verb } from "./request.ts";

export function actionOn(kind: Kind, verb: Verb, key: Partial<ObjectKey> | undefined): Action {
  checkKind(kind);
  return { verb, target: kind, namespace: key?.namespace, name: key?.name };
}

export function selectorsOf({ labels, fields }: ListOptions): Record<string, string> {
  return {
    labelSelector: formatLabelSelector(parseLabelSelector(labels)),
    fieldSelector: formatFieldSelector(parseFieldSelector(fields)),
  };
}

export function deletion(action: Action, options: DeleteOptions): ApiRequest {
  // Left to the server, Jobs and ReplicationControllers would orphan their Pods.
  const { propagationPolicy = "Background", gracePeriodSeconds, preconditions } = options;
  const dryRun = options.dryRun ? ["All"] : undefined;
  const body = { propagationPolicy, gracePeriodSeconds, preconditions, dryRun };
  return { action, body, signal: options.signal, timeoutMs: options.timeoutMs };
}

export function unlessNotFound(error: unknown): undefined {
  if (isApiError(error, "NotFound")) return undefined;
  throw error;
}

export function evictionOf({ namespace, name }: ObjectKey, options: DeleteOptions): ApiRequest {
  const { gracePeriodSeconds, preconditions, dryRun, signal, timeoutMs } = options;
  const deleteOptions = { gracePeriodSeconds, preconditions, dryRun: dryRun ? ["All"] : undefined };
  return {
    action: { verb: "create", target: Pod, namespace, name, subresource: "eviction" },
    body: {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { namespace, name },
      deleteOptions,
    },
    // A budget's refusal may have `Retry-After`, and the caller will rather try another Pod.
    isSentOnce: true,
    signal,
    timeoutMs,
  };
}

export function tokenRequestOf({ namespace, name }: ObjectKey, options: TokenOptions): ApiRequest {
  const { audiences, expirationSeconds, boundObjectRef, signal, timeoutMs } = options;
  return {
    action: { verb: "create", target: ServiceAccount, namespace, name, subresource: "token" },
    body: { spec: { audiences, expirationSeconds, boundObjectRef } },
    signal,
    timeoutMs,
  };
}

const rawVerbs = new Map<string, Verb>([
  ["GET", "get"],
  ["POST", "create"],
  ["PUT", "update"],
  ["PATCH", "patch"],
  ["DELETE", "delete"],
]);

export function rawRequestOf(options: RawRequest): ApiRequest {
  checkOptionNames(options, {
    of: "request",
    known: ["method", "path", "query", "body", "contentType", "signal", "timeoutMs"],
  });
  const { method, path, body, timeoutMs } = options;
  checkNumbers({ timeoutMs });
  const verb = rawVerbs.get(method);
  if (verb === undefined)
    throw new TypeError(`method must be one of: ${[...rawVerbs.keys()].join(", ")}`);
  // Behind a gateway, the server's URL has a path of its own, which ".." would leave.
  const leaves = /^\/\/|\\|%5c|(\/|%2f)(\.|%2e){1,2}(\/|%2f|;|$)/i;
  if (typeof path !== "string" || !/^\/[!"$-~]*$/.test(path) || leaves.test(path.split("?")[0]!)) {
    throw new TypeError(
      `${quote(path)} is not a path on the API server. It must start with one "/", have no "." or ".." segment, and be percent-encoded`,
    );
  }
  return {
    ...options,
    action: { verb, target: path },
    accept: "application/json, */*",
    body: typeof body === "string" || body instanceof Uint8Array ? Buffer.from(body) : body,
    contentType:
      options.contentType ?? (verb === "patch" ? "application/merge-patch+json" : undefined),
  };
}
