import { defineResource, withVersion } from "keelson";
import * as z from "zod";

const names = { kind: "ScheduledJob", plural: "scheduledjobs", scope: "Namespaced" } as const;
const status = z.object({ lastRun: z.string() });

export const ScheduledJobV1 = defineResource({
  ...names,
  apiVersion: "example.com/v1",
  spec: z.object({
    schedule: z
      .string()
      .regex(/^[^ ]+( [^ ]+){4}$/)
      .describe("Five cron fields, such as `0 3 * * *`."),
    image: z.string(),
  }),
  status,
});

const field = (max: number) =>
  z
    .string()
    .regex(/^(\*|\*\/)?[0-9,-]*$/)
    .min(1)
    .refine(
      (text) => (text.match(/\d+/g) ?? []).every((each) => Number(each) <= max),
      `may not pass ${max}`,
    )
    .optional();

const ScheduledJobV2 = defineResource({
  ...names,
  apiVersion: "example.com/v2",
  spec: z.object({
    schedule: z
      .object({
        minute: field(59),
        hour: field(23),
        day: field(31),
        month: field(12),
        weekday: field(6),
      })
      .describe("A field that is left out means every one."),
    // Version 1 has no place for this. Keelson keeps it when an older client writes the object.
    timeZone: z.string().optional(),
    image: z.string(),
  }),
  status,
});

const order = ["minute", "hour", "day", "month", "weekday"] as const;

export function cronOf(schedule: {
  readonly [name in (typeof order)[number]]?: string | undefined;
}): string {
  return order.map((name) => schedule[name] ?? "*").join(" ");
}

function fieldsOf(cron: string): Record<string, string> {
  const texts = cron.split(" ");
  return Object.fromEntries(
    order.map((name, index) => [name, texts[index] ?? "*"]).filter(([, text]) => text !== "*"),
  );
}

export const ScheduledJob = withVersion(ScheduledJobV2, {
  resource: ScheduledJobV1,
  deprecationWarning: "example.com/v1 ScheduledJob is deprecated. Use example.com/v2",
  spec: {
    up: ({ schedule, image }) => ({
      image,
      schedule: schedule === undefined ? undefined : fieldsOf(schedule),
    }),
    down: ({ schedule, image }) => ({ image, schedule: schedule && cronOf(schedule) }),
  },
});
