import { callAll, onAbort } from "../base/index.ts";
import { Sites } from "../fleet/index.ts";
import type { Declaration } from "./declaration.ts";
import type { ControllerHost } from "./host.ts";
import type { Router } from "./keys/router.ts";
import type { Scheduler } from "./keys/scheduler.ts";

interface Options {
  readonly declaration: Declaration;
  readonly router: Router;
  readonly scheduler: Scheduler;
  readonly isFollowing: () => boolean;
}

/** Lets changes of the clusters' Secrets, of their states and of their objects run a controller's keys. */
export function sitesFor(
  host: ControllerHost,
  { declaration, router, scheduler, isFollowing }: Options,
): Sites {
  const fleets = host.instance ? [] : host.fleets.all();
  const sites = new Sites({
    ...host,
    fleets,
    user: declaration.name,
    onChange(source, change, cluster) {
      if (isFollowing()) router.route(source, change, cluster);
    },
    onOutdated(keys, source) {
      for (const key of keys)
        scheduler.request(key, { trigger: { type: "cluster", source }, priority: "high" });
    },
  });
  const removers = fleets.map(({ listeners, view: { selection } }) =>
    listeners.add((change) => {
      if (isFollowing())
        router.route(
          { role: "reads", kind: selection.kind, filter: selection, isOptional: false },
          change,
        );
    }),
  );
  onAbort(host.stopping, callAll(removers));
  return sites;
}
