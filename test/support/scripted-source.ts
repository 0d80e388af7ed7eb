import { ApiError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { Informer } from "../../src/cache/informer.ts";
import { rawOf } from "./entries.ts";
import { captureLogs } from "./logs.ts";

export const apiError = (code, reason) =>
  new ApiError(reason, { code, reason, verb: "watch", resource: "configmaps" });

/**
 * An informer on a manual clock, fed by a history of changes that the test releases as it likes.
 * It drives the informer's logic only: what the real server sends is tested in `test/wire`.
 */
export function scriptedInformer({ project, labels = [] } = {}) {
  const clock = new ManualClock();
  const logs = captureLogs();
  const objects = new Map();
  const history = [];
  const calls = [];
  let version = 1;
  let watch;
  const isSelected = (object) =>
    object !== undefined && (labels.length === 0 || object.metadata.labels?.in === "yes");
  const source = {
    clock,
    logs,
    objects,
    calls,
    failWith: undefined,
    selected: () => [...objects.values()].filter(isSelected),
    put(name, data, metadata = {}) {
      const before = objects.get(name);
      const uid = before?.metadata.uid ?? `uid-${version}`;
      const object = {
        apiVersion: "v1",
        kind: "ConfigMap",
        metadata: { namespace: "n", name, uid, ...metadata, resourceVersion: String(++version) },
        data,
      };
      objects.set(name, object);
      if (isSelected(object)) history.push([isSelected(before) ? "MODIFIED" : "ADDED", object]);
      else if (isSelected(before)) history.push(["DELETED", object]);
      return object;
    },
    remove(name) {
      const object = objects.get(name);
      objects.delete(name);
      if (isSelected(object))
        history.push([
          "DELETED",
          { metadata: { ...object.metadata, resourceVersion: String(++version) } },
        ]);
      return object;
    },
    deliver(count = Infinity) {
      for (const [type, object] of history
        .filter(([, each]) => Number(each.metadata.resourceVersion) > watch?.at)
        .slice(0, count)) {
        watch.at = Number(object.metadata.resourceVersion);
        watch.onFrame(type, rawOf(object));
      }
    },
    /** As a restore of etcd does. */
    goBackTo(earlier) {
      version = earlier;
      history.length = 0;
    },
    bookmark() {
      source.deliver();
      watch?.onFrame("BOOKMARK", rawOf({ metadata: { resourceVersion: String(version) } }));
    },
    frame: (type, object) => watch.onFrame(type, rawOf(object)),
    end(error) {
      watch?.end(error);
      watch = undefined;
    },
  };
  const call = (name) => {
    calls.push({ name, at: clock.now() });
    if (source.failWith) throw source.failWith;
  };
  const collection = {
    async list({ onItem }) {
      call("list");
      for (const object of source.selected()) onItem(rawOf(object));
      return String(version);
    },
    async watch({ resourceVersion, timeoutSeconds, onOpen, onFrame, signal }) {
      if (resourceVersion === undefined) throw apiError(422, "Invalid");
      call("watch");
      source.timeoutSeconds = timeoutSeconds;
      onOpen();
      signal.listen(() => source.end(signal.reason));
      await new Promise(
        (resolve, reject) =>
          (watch = {
            at: Number(resourceVersion),
            onFrame,
            end: (error) => (error ? reject(error) : resolve()),
          }),
      );
    },
    newestResourceVersion: async () => {
      call("version");
      return String(version);
    },
    ping: async () => call("ping"),
  };
  const target = { kind: ConfigMap, labels, fields: [], metadataOnly: false };
  return Object.assign(source, {
    informer: new Informer(target, {
      collection,
      metadata: collection,
      clock,
      logger: logs.logger,
      project,
      watchIdleMs: 70_000,
    }),
  });
}

export async function started(options) {
  const source = scriptedInformer(options);
  const changes = [];
  source.informer.listeners.add({ onChange: (change) => changes.push(change), onState() {} });
  source.informer.start();
  await source.clock.advance(2_000);
  return Object.assign(source, { changes });
}
