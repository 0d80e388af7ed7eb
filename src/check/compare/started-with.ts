import { canonicalJson, valueIn } from "../../base/index.ts";
import type { Pod } from "../../kinds/index.ts";
import { compareResourceVersions, type UnknownObject } from "../../resource/index.ts";
import { currentOf, type Ledger, type Tracked } from "../trial/ledger.ts";

/** A ConfigMap or Secret that has changed since a Pod was started with it. */
export interface OutdatedInput {
  /** Such as `ConfigMap settings`. */
  readonly name: string;
  /** A running container sees a change in a volume, but never one in its environment. */
  readonly isInEnvironment: boolean;
}

export function outdatedInputs(pod: Tracked, { places }: Ledger): OutdatedInput[] {
  const { metadata, spec } = currentOf(pod) as unknown as Pod;
  const started = pod.states.find(
    (state) =>
      state?.metadata.uid === metadata.uid && valueIn(state, ["status", "phase"]) === "Running",
  );
  if (started === undefined) return [];
  const isBeforeStart = (state: UnknownObject | undefined): boolean =>
    state !== undefined &&
    (compareResourceVersions(state.metadata.resourceVersion, started.metadata.resourceVersion) ??
      0) < 0;
  const hasChanged = (plural: string, name: string): boolean => {
    const place = places.get(`/api/namespaces/${metadata.namespace}/${plural}/${name}`);
    const then = place?.states.findLast(isBeforeStart);
    const now = place && currentOf(place);
    return Boolean(then && now && canonicalJson(then.data) !== canonicalJson(now.data));
  };

  const ofEnvironment = (spec?.containers ?? []).flatMap(({ env = [], envFrom = [] }) => [
    ...env.map(({ valueFrom }) => [
      valueFrom?.configMapKeyRef?.name,
      valueFrom?.secretKeyRef?.name,
    ]),
    ...envFrom.map((source) => [source.configMapRef?.name, source.secretRef?.name]),
  ]);
  const ofVolumes = (spec?.volumes ?? []).map((each) => [
    each.configMap?.name,
    each.secret?.secretName,
  ]);
  return [...ofEnvironment, ...ofVolumes].flatMap(([configMap, secret], index) => {
    const isInEnvironment = index < ofEnvironment.length;
    if (configMap && hasChanged("configmaps", configMap))
      return { name: `ConfigMap ${configMap}`, isInEnvironment };
    return secret && hasChanged("secrets", secret)
      ? { name: `Secret ${secret}`, isInEnvironment }
      : [];
  });
}
