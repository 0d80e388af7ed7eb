// What an operator needs depends on three of the chart's values. It is asked once for each combination.
import type { Operator, RbacObject, Requirements } from "../../operator/index.ts";
import type { Draft } from "../../resource/index.ts";
import type { WebhookConfiguration } from "../../webhook/index.ts";
import { certDir } from "../install.ts";
import { computed, placeholders, when, within, type Condition } from "../template.ts";

export const switches = {
  confined: "$.Values.watchNamespaces",
  sharded: "$.Values.sharding.enabled",
  certManager: "$.Values.certManager.enabled",
};
const pipelines = Object.values(switches);

/** Bit n of an index says whether the n-th switch is on. */
export type Variants = readonly Requirements[];

export function variantsOf(operator: Operator): Variants {
  const { name, namespace, account, watched } = placeholders;
  return Array.from({ length: 2 ** pipelines.length }, (_, index) =>
    operator.requirements({
      namespace,
      installName: name,
      serviceAccount: account,
      leaderElection: true,
      namespaces: index & 1 ? [watched] : undefined,
      sharding: index & 2 ? true : undefined,
      webhooks: { configurationName: `${name}.${namespace}`, ...(index & 4 ? { certDir } : {}) },
    }),
  );
}

/** The condition that holds in just the given variants. It names no switch that makes no difference. */
function conditionOf(holds: readonly boolean[]): Condition {
  const bits = [...pipelines.keys()].filter((bit) =>
    holds.some((each, index) => each !== holds[index ^ (1 << bit)]),
  );
  if (bits.length === 0) return holds[0]!;
  const joined = (word: string, terms: string[]): string =>
    terms.length === 1 ? terms[0]! : `(${word} ${terms.join(" ")})`;
  const cases = holds.flatMap((each, index) =>
    each
      ? joined(
          "and",
          bits.map((bit) => (index & (1 << bit) ? pipelines[bit]! : `(not ${pipelines[bit]})`)),
        )
      : [],
  );
  return joined("or", [...new Set(cases)]);
}

/** One list that comes out as each variant's own, but for the order of its items. */
function merged<T>(lists: readonly (readonly T[])[]): T[] {
  const texts = lists.map((list) => list.map((item) => JSON.stringify(item)));
  return [...new Set(texts.flat())].flatMap((text) =>
    when(conditionOf(texts.map((each) => each.includes(text))), JSON.parse(text) as T),
  );
}

/** Any two of these namespaces may turn out to be the same one, so their roles are named differently. */
function roleName(namespace: string | undefined): string {
  const { name, namespace: own, watched } = placeholders;
  return namespace === own ? name : `${name}:${own}${namespace === watched ? ":watched" : ""}`;
}

export function rbacOf(variants: Variants, labels: object): unknown[] {
  const places = new Set(
    variants.flatMap(({ rbac }) => rbac.map(({ metadata }) => metadata?.namespace)),
  );
  return [...places].flatMap((namespace) => {
    const pairs = variants.map(({ rbac }) =>
      rbac.filter(({ metadata }) => metadata?.namespace === namespace),
    );
    const [role, binding] = pairs.find((pair) => pair.length > 0) as [
      RbacObject,
      RbacObject & { roleRef: object },
    ];
    const name = roleName(namespace);
    const metadata = { name, namespace, labels };
    // Where there is no such role, any rules will do. Another variant's keep the conditions short.
    const rules = merged(pairs.map(([each = role]) => ("rules" in each && each.rules) || []));
    const objects = [
      { ...role, metadata, rules },
      { ...binding, metadata, roleRef: { ...binding.roleRef, name } },
    ];
    if (namespace === placeholders.watched)
      return within(`range $watched := ${switches.confined}`, objects);
    return when(conditionOf(pairs.map((pair) => pair.length > 0)), ...objects);
  });
}

/** The variants differ only in the namespaces that each webhook selects. */
export function configurationsOf(variants: Variants): Draft<WebhookConfiguration>[] {
  const all = variants.map(({ webhooks }) => webhooks?.configurations ?? []);
  const selectorOf = (configuration: number, entry: number): object => {
    const lists = all.map(
      (each) => each[configuration]!.webhooks![entry]!.namespaceSelector?.matchExpressions ?? [],
    );
    const listed = lists.map((list) =>
      list.map((each) =>
        each.values?.includes(placeholders.watched)
          ? { ...each, values: computed(switches.confined) }
          : each,
      ),
    );
    return { matchExpressions: merged(listed) };
  };
  return all[0]!.map((configuration, index) => ({
    ...configuration,
    webhooks: configuration.webhooks?.map((entry, place) => ({
      ...entry,
      namespaceSelector: selectorOf(index, place),
    })),
  })) as Draft<WebhookConfiguration>[];
}
