import {
  isInstance,
  isRecord,
  logError,
  LogLimiter,
  messageOf,
  onAbort,
  TimeoutError,
  type Cancellation,
  type Clock,
} from "../../base/index.ts";
import { classOf, type ApiClient } from "../../client/index.ts";
import { UnknownVersionError, type JsonCodec } from "../../crd/index.ts";
import { ExactNumbers } from "../../json/index.ts";
import type {
  AdmissionRequest,
  AdmissionResponse,
  AdmissionWebhook,
  Call,
  ConversionRequest,
  ConversionWebhook,
} from "../declarations.ts";
import { WouldLoseError } from "../versions/losing.ts";
import { Refusal } from "./body.ts";
import type { Route } from "./server.ts";

/** What all the calls of one webhook share. */
export interface RouteHost extends Pick<Call, "logger" | "sources"> {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly synced: (aborting: Cancellation) => Promise<void>;
}

/** The API server's own limit for a conversion. */
const conversionMs = 30_000;
const logged = "The operator's log has the details";

interface Review<T> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly request: T;
}

function readReview<T extends { uid: string }>(
  body: string,
  { kind, json }: { kind: string; json: JsonCodec },
): Review<T> {
  let review: Partial<Review<T>> | null;
  try {
    review = json.parse(body) as typeof review;
  } catch {
    throw new Refusal(400, "The review is not valid JSON");
  }
  if (review?.kind !== kind || typeof review.request?.uid !== "string")
    throw new Refusal(400, `The body is no ${kind} with a request`);
  return review as Review<T>;
}

/** Runs the user's code under its timeout. Whatever goes wrong is logged, since its text may hold secrets. */
function caller(host: RouteHost, timeoutMs: number) {
  const { clock, logger, client, sources } = host;
  const limiter = new LogLimiter(clock);
  return async <T>(
    work: (call: Call) => Promise<T>,
    {
      aborting,
      json,
      isFromApiServer,
    }: Pick<Call, "aborting" | "json"> & { isFromApiServer: boolean },
  ): Promise<T> => {
    const checkCaller = (): void => {
      if (!isFromApiServer) throw new Refusal(403, "This webhook answers only the API server");
    };
    const ownClient = (): ApiClient => {
      checkCaller();
      return client.with({ signal: aborting });
    };
    const synced = (): Promise<void> => host.synced(aborting);
    const timer = clock.after(timeoutMs, () =>
      aborting.abort(
        new TimeoutError(`The webhook took longer than its timeoutMs of ${timeoutMs}`),
      ),
    );
    try {
      return await new Promise<T>((resolve, reject) => {
        onAbort(aborting, () => reject(aborting.reason));
        work({ aborting, json, logger, checkCaller, ownClient, sources, synced }).then(
          resolve,
          reject,
        );
      });
    } catch (err) {
      const isAbandoned = aborting.aborted && !isInstance(err, TimeoutError);
      const allowed = limiter.allow(messageOf(err).slice(0, 200));
      if (allowed && isAbandoned)
        logger.warn(allowed, "The API server stopped waiting for the webhook, which was too slow");
      else if (allowed && isInstance(err, Refusal))
        logger.warn(allowed, "A call that did not come from the API server was refused");
      else if (allowed) logError(logger, { err, ...allowed }, "The webhook failed");
      throw err;
    } finally {
      timer.cancel();
    }
  };
}

export function admissionRoute(webhook: AdmissionWebhook, host: RouteHost): Route {
  const call = caller(host, webhook.timeoutMs);
  return async (body, { aborting, isFromApiServer }) => {
    const json = new ExactNumbers();
    const { apiVersion, kind, request } = readReview<AdmissionRequest>(body, {
      kind: "AdmissionReview",
      json,
    });
    const reviewing = call((each) => webhook.review(request, each), {
      aborting,
      json,
      isFromApiServer,
    });
    const verdict = await reviewing.catch((error: unknown): AdmissionResponse => {
      if (isInstance(error, Refusal)) throw error;
      const message = `The webhook failed with ${classOf(error)}. ${logged}`;
      if (webhook.deniesOnFailure) return { allowed: false, status: { code: 500, message } };
      // Not a denial, so that `failurePolicy` decides.
      throw new Refusal(500, message);
    });
    const response = { uid: request.uid, patchType: verdict.patch && "JSONPatch", ...verdict };
    return JSON.stringify({ apiVersion, kind, response });
  };
}

export function conversionRoute(webhook: ConversionWebhook, host: RouteHost): Route {
  const call = caller(host, conversionMs);
  return async (body, { aborting, isFromApiServer }) => {
    const json = new ExactNumbers();
    const { apiVersion, kind, request } = readReview<ConversionRequest>(body, {
      kind: "ConversionReview",
      json,
    });
    if (!Array.isArray(request.objects) || !request.objects.every(isRecord))
      throw new Refusal(400, "The review has no list of objects");
    const outcome = await call((each) => webhook.convert(request, each), {
      aborting,
      json,
      isFromApiServer,
    }).then(
      (convertedObjects) => ({ convertedObjects, result: { status: "Success" } }),
      (error: unknown) => {
        const message =
          isInstance(error, UnknownVersionError) || isInstance(error, WouldLoseError)
            ? error.message
            : `The conversion failed. ${logged}`;
        return { result: { status: "Failure", message } };
      },
    );
    return json.stringify({ apiVersion, kind, response: { uid: request.uid, ...outcome } });
  };
}
