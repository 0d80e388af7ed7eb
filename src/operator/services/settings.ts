import { deferred, onAbort, settlesWithin } from "../../base/index.ts";
import { ConfigMap } from "../../kinds/index.ts";
import { inBackground, type RunningService } from "../../lifecycle/index.ts";
import type { LiveSettings } from "../../settings/index.ts";
import type { OperatorOptions, Permission } from "../options.ts";
import { singleObjectNeeds } from "../rbac/grants.ts";
import type { OperatorService, ServiceHost } from "../service.ts";

export function settingsService(settings: LiveSettings<unknown>): OperatorService {
  return {
    stage: "settings",
    permissions: ({ namespace }) => followingNeeds(settings.options, namespace),
    create: (host) => following(settings, { host, waitMs: Infinity }),
  };
}

export function logLevelService(
  place: NonNullable<OperatorOptions["logLevelMap"]>,
): OperatorService {
  return {
    stage: "settings",
    permissions: ({ namespace }) => followingNeeds(place, namespace),
    // The log level is not worth holding everything back for, when its map cannot be read.
    create: (host) => following(host.loggers.following(place), { host, waitMs: 1_000 }),
  };
}

function followingNeeds(
  { name, namespace }: { name: string; namespace?: string | undefined },
  ownNamespace: string,
): Permission[] {
  const place = { name, namespace: namespace ?? ownNamespace };
  return singleObjectNeeds(ConfigMap, { ...place, verbs: ["list", "watch"] });
}

/** Its start waits up to `waitMs` for the first value. */
function following(
  settings: LiveSettings<unknown>,
  { host, waitMs }: { host: ServiceHost; waitMs: number },
): RunningService {
  const { clock, stopping } = host;
  const loaded = deferred();
  const background = inBackground(host, (signal) => {
    const { monitor, done } = settings.follow({ ...host, signal, onLoaded: loaded.resolve });
    onAbort(signal, host.caches.add(monitor.cacheFor(settings.options.name)));
    return done;
  });
  return {
    async start() {
      background.start();
      await settlesWithin(loaded.promise, { timeoutMs: waitMs, clock, signal: stopping });
    },
    // The user's `parse` may never return.
    async stop() {
      await settlesWithin(background.stop(), { timeoutMs: 1_000, clock });
    },
  };
}
