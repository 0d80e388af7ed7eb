import { fitBytes, isInstance, isRecord } from "../base/index.ts";
import { isConfidential } from "../resource/index.ts";
import { describeAction, resourceOf, type Action } from "./request.ts";

/** One detail of a rejection, such as a field that is not valid. */
export interface ApiErrorCause {
  readonly reason?: string;
  readonly field?: string;
  readonly message?: string;
}

/** A request to the API server failed. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  /** The HTTP status, or 0 if there was no usable response. */
  readonly code: number;
  /**
   * The server's reason (`NotFound`, `Conflict`, `Forbidden`, ...), or one of Keelson's:
   * `KindNotServed`, `Unreachable`, `Timeout` or `BadResponse`.
   */
  readonly reason: string;
  readonly causes: readonly ApiErrorCause[];
  readonly verb: string;
  /** Such as `deployments.apps`. */
  readonly resource: string;
  /** The response's `Retry-After`, if it had one. */
  readonly retryAfterMs: number | undefined;

  constructor(
    message: string,
    details: {
      code: number;
      reason: string;
      verb: string;
      resource: string;
      causes?: readonly ApiErrorCause[];
      retryAfterMs?: number | undefined;
      cause?: unknown;
    },
  ) {
    super(message, details.cause === undefined ? {} : { cause: details.cause });
    this.code = details.code;
    this.reason = details.reason;
    this.causes = details.causes ?? [];
    this.verb = details.verb;
    this.resource = details.resource;
    this.retryAfterMs = details.retryAfterMs;
  }
}

/** Whether the error is an `ApiError`, with one of the reasons if any are given. */
export function isApiError(error: unknown, ...reasons: string[]): error is ApiError {
  return isInstance(error, ApiError) && (reasons.length === 0 || reasons.includes(error.reason));
}

/** Whether the same request might succeed later. */
export function isTransient(error: unknown): boolean {
  return isApiError(error) && (error.code === 0 || error.code === 429 || error.code >= 500);
}

/** Whether admission may have denied the request. A webhook or a policy chooses among these reasons. */
export function mayBeDenial(error: unknown): error is ApiError {
  return isApiError(error, "Forbidden", "Invalid", "BadRequest");
}

/** The error for an action, in the one form that all its messages have. */
export function actionFailed(
  action: Action,
  details: {
    code: number;
    reason: string;
    text: string;
    causes?: ApiErrorCause[];
    retryAfterMs?: number | undefined;
  },
): ApiError {
  const { code, reason, text } = details;
  const outcome = code === 0 ? reason : `${code} ${reason}`;
  const message = `Cannot ${describeAction(action)} (${outcome})${text && `: ${text}`}`;
  return new ApiError(message, { ...details, verb: action.verb, resource: resourceOf(action) });
}

export function isAboutSecrets({ target, isWithoutData }: Action): boolean {
  if (isWithoutData) return false;
  return typeof target === "string"
    ? /^\/api\/v1\/(.*\/)?secrets\b/.test(target)
    : isConfidential(target);
}

const reasonsByCode: Readonly<Record<number, string>> = {
  400: "BadRequest",
  401: "Unauthorized",
  403: "Forbidden",
  404: "NotFound",
  409: "Conflict",
  410: "Expired",
  413: "RequestEntityTooLarge",
  422: "Invalid",
  429: "TooManyRequests",
  500: "InternalError",
  503: "ServiceUnavailable",
  504: "Timeout",
};

const remedies: Readonly<Record<string, string>> = {
  KindNotServed: "the server does not serve this kind. Check its apiVersion, or install its CRD",
  Unauthorized: "the server does not accept the credentials. Log in again, or renew them",
};

/** The server's own words, which come before the reason that a webhook or a policy has given. */
const deniedByAdmission =
  /^admission webhook "[\w.-]+" denied the request|(?<=^secrets "[\w.-]*" is forbidden: )ValidatingAdmissionPolicy '[\w.-]+' with binding '[\w.-]+' denied request/;

interface Status {
  code?: number;
  reason?: string;
  message?: string;
  details?: { name?: string; retryAfterSeconds?: number; causes?: ApiErrorCause[] };
}

/** The error for a failure response, whose body is a Status or plain text. */
export function errorFromResponse(
  action: Action,
  response: {
    code?: number;
    body: string;
    retryAfterMs?: number | undefined;
    maxRetryAfterMs?: number | undefined;
  },
): ApiError {
  const status = parseStatus(response.body);
  const code = response.code ?? status.code ?? 500;
  // A missing object is named in the Status. A missing resource is not.
  const isUnserved = code === 404 && typeof action.target !== "string" && !status.details?.name;
  // A reason ends up in Events and statuses, and the server may be anybody's.
  const given =
    typeof status.reason === "string" && /^[\w ]{1,128}$/.test(status.reason) && status.reason;
  const reason = isUnserved ? "KindNotServed" : given || (reasonsByCode[code] ?? "Unknown");
  const causes = causesOf(status);
  const askedMs =
    response.retryAfterMs ?? (Number(status.details?.retryAfterSeconds) * 1_000 || undefined);
  const retryAfterMs = askedMs && Math.min(askedMs, response.maxRetryAfterMs ?? Infinity);
  if (!isAboutSecrets(action)) {
    const text = remedies[reason] ?? fitBytes(String(status.message ?? "").trim(), 4_096);
    return actionFailed(action, { code, reason, text, causes, retryAfterMs });
  }
  // The server's texts can quote the values that were sent.
  const fields = causes.flatMap(({ field }) => field ?? []).join(", ");
  const denier = deniedByAdmission.exec(String(status.message));
  return actionFailed(action, {
    code,
    reason,
    retryAfterMs,
    text: remedies[reason] ?? denier?.[0] ?? (fields && `see ${fields}`),
    causes: causes.map((cause) => ({ reason: cause.reason, field: cause.field })),
  });
}

/** An apply that does not fit the schema gets no causes, and names its field only in the message. */
function causesOf({ details, message }: Status): ApiErrorCause[] {
  if (Array.isArray(details?.causes)) return details.causes.filter(isRecord);
  const misfit = /(?:^|\s)\.(\S+): (?:field not declared|expected |duplicate entries|element \d+)/g;
  return [...String(message).matchAll(misfit)].map(([, field]) => ({
    reason: "FieldValueInvalid",
    field,
  }));
}

function parseStatus(body: string): Status {
  try {
    const status: unknown = JSON.parse(body);
    if (isRecord(status) && status.kind === "Status") return status;
  } catch {
    // Throttling, a missing resource and proxies respond in plain text.
  }
  return { message: body.slice(0, 300) };
}

/** Whether a write failed only because this namespace is being deleted, with all that is in it. */
export function isNamespaceTerminating(error: unknown, namespace: string | undefined): boolean {
  return (
    isApiError(error) &&
    error.causes.some(({ reason }) => reason === "NamespaceTerminating") &&
    error.message.includes(` in namespace ${namespace} (`)
  );
}

/** For an Event: `classOf`, and what a 404 for a write does not tell by its reason. */
export function publicTextOf(error: unknown): string {
  const found =
    isApiError(error, "NotFound") &&
    /: namespaces "([a-z\d-]{1,63})" not found$/.exec(error.message);
  return found ? `${classOf(error)}, as the namespace ${found[1]} does not exist` : classOf(error);
}

/** What may be said of an error outside the log. Its text can hold secrets, so that is left out. */
export function classOf(error: unknown): string {
  if (isApiError(error)) return `ApiError: ${error.verb} ${error.resource}: ${error.reason}`;
  if (!isInstance(error, Error)) return "a value that is not an Error";
  // An error's `name` is free text, and its constructor's is not.
  const name: unknown = Object.getPrototypeOf(error)?.constructor?.name;
  return (typeof name === "string" && name) || "Error";
}
