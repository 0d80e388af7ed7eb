import { createOperator } from "keelson";
import { CronJob } from "keelson/kinds";
import { cronOf, ScheduledJob } from "./api.ts";

const timeZones = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
const operator = createOperator({ name: "scheduled-job-operator" });

operator.mutator(ScheduledJob, {
  mutate({ spec }) {
    // The server validates after it has called the mutators, so even the spec may be missing.
    if (spec) spec.timeZone ??= "UTC";
  },
});

operator.validator(ScheduledJob, {
  validate({ metadata, spec }, ctx) {
    if (metadata.name.length > 52)
      ctx.deny("may have 52 characters, as a CronJob's", { field: "metadata.name" });
    if (!timeZones.has(spec.timeZone ?? "UTC"))
      ctx.deny("is not a time zone", { field: "spec.timeZone" });
    if (spec.schedule.minute === undefined) ctx.warn("This job runs every minute");
  },
});

operator.controller(ScheduledJob, {
  owns: [CronJob],
  manageReady: true,
  async reconcile({ metadata: { name }, spec: { schedule, timeZone, image } }, ctx) {
    const template = {
      spec: { restartPolicy: "Never", containers: [{ name: "job", image }] },
    } as const;
    const { status } = await ctx.apply(CronJob, {
      metadata: { name },
      spec: { schedule: cronOf(schedule), timeZone, jobTemplate: { spec: { template } } },
    });
    ctx.setStatus({ lastRun: status?.lastScheduleTime });
  },
});

export default operator;
