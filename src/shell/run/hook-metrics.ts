import type { Logger } from "../../base/index.ts";
import type { Field } from "../../yaml/index.ts";

const types = { add: "counter", set: "gauge", observe: "histogram" } as const;
const maxSeries = 100_000;

/** One checked line of `METRICS_PATH`. Without `sample`, it only clears its group. */
interface MetricOperation {
  readonly group: string | undefined;
  readonly sample?: {
    readonly name: string;
    readonly type: (typeof types)[keyof typeof types];
    readonly value: number;
    /** In the exposition format. */
    readonly labels: string;
    readonly buckets: readonly number[];
  };
}

interface Series {
  readonly group: string | undefined;
  readonly buckets: readonly number[];
  /** For each bucket, and then for all observations. */
  readonly counts: number[];
  value: number;
}

function numberOf(field: Field): number {
  return typeof field.value === "number" ? field.value : field.fail("must be a number");
}

export function parseMetricOperations(
  items: readonly Field[],
  { hook, logger }: { hook: string; logger: Logger },
): MetricOperation[] {
  return items.flatMap((item): MetricOperation[] => {
    const shorthand = (["set", "add"] as const).find((each) => item.get(each).isSet);
    const action = shorthand ?? item.get("action").requiredText();
    const group = item.get("group").text();
    if (action === "expire") return [{ group: item.get("group").requiredText() }];
    if (!Object.hasOwn(types, action)) {
      logger.warn(`${item.get("action").place} is not add, set, observe or expire, and is skipped`);
      return [];
    }
    const type = types[action as keyof typeof types];
    const name = item.get("name").requiredText();
    const given = item.get("labels");
    if (!/^[a-zA-Z_:][\w:]*$/.test(name))
      item.get("name").fail("must have only letters, digits, _ and :");
    const value = numberOf(item.get(shorthand ?? "value"));
    if (type === "counter" && value < 0)
      item.get(shorthand ?? "value").fail("may not be negative, as a counter only grows");
    const pairs = given
      .names()
      .filter((label) => label !== "hook")
      .map((label) => {
        if (!/^[a-zA-Z_]\w*$/.test(label) || (label === "le" && type === "histogram"))
          given.get(label).fail("is not a name that a label can have");
        return [label, given.get(label).text() ?? ""];
      });
    const labels = [...pairs, ["hook", hook]]
      .map(
        ([label, text]) => `${label}="${text!.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`,
      )
      .toSorted()
      .join();
    const buckets =
      type === "histogram"
        ? [...new Set(item.get("buckets").items().map(numberOf))].toSorted((a, b) => a - b)
        : [];
    if (type === "histogram" && buckets.length === 0) item.get("buckets").fail("is required");
    return [
      {
        group,
        sample: {
          name,
          type,
          labels,
          buckets,
          value: type === "counter" ? Math.trunc(value) : value,
        },
      },
    ];
  });
}

/** The hooks' own metrics. prom-client cannot hold them, as the labels of one name may vary. */
export class HookMetrics {
  readonly #families = new Map<string, { type: string; series: Map<string, Series> }>();
  #size = 0;

  /** Each group that is written is cleared first. Gives what could not be recorded. */
  apply(operations: readonly MetricOperation[]): string[] {
    const groups = new Set(operations.flatMap(({ group }) => group ?? []));
    for (const [name, { series }] of groups.size > 0 ? this.#families : []) {
      for (const [labels, { group }] of series)
        if (group !== undefined && groups.has(group)) this.#size -= Number(series.delete(labels));
      if (series.size === 0) this.#families.delete(name);
    }
    // An expiry also clears what came before it in the same run.
    const lastExpiry = new Map(
      operations.flatMap(({ group, sample }, index) => (sample ? [] : [[group, index]])),
    );
    return operations.flatMap(
      (operation, index) =>
        (index > (lastExpiry.get(operation.group) ?? -1) && this.#record(operation)) || [],
    );
  }

  #record({ group, sample }: MetricOperation): string | undefined {
    const { name, type, labels, value, buckets } = sample!;
    const family = this.#families.get(name) ?? { type, series: new Map<string, Series>() };
    if (family.type !== type) return `${name} is a ${family.type} already`;
    let series = family.series.get(labels);
    if (series === undefined) {
      if (this.#size >= maxSeries) return "hooks may have 100,000 series in all";
      series = { group, buckets, counts: [...buckets, Infinity].map(() => 0), value: 0 };
      this.#families.set(name, family);
      family.series.set(labels, series);
      this.#size += 1;
    }
    series.value = type === "gauge" ? value : series.value + value;
    for (const [index, bound] of [...series.buckets, Infinity].entries())
      series.counts[index]! += Number(value <= bound);
    return undefined;
  }

  text(): string {
    let text = "";
    for (const [name, { type, series }] of this.#families) {
      text += `# HELP ${name} ${name}\n# TYPE ${name} ${type}\n`;
      for (const [labels, { value, buckets, counts }] of series) {
        if (type !== "histogram") text += `${name}{${labels}} ${value}\n`;
        else {
          for (const [index, count] of counts.entries())
            text += `${name}_bucket{${labels},le="${buckets[index] ?? "+Inf"}"} ${count}\n`;
          text += `${name}_sum{${labels}} ${value}\n${name}_count{${labels}} ${counts.at(-1)}\n`;
        }
      }
    }
    return text;
  }
}
