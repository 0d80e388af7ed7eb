import { expect, test } from "vitest";
import { dnsService } from "../support/dns-service.ts";
import { cli, launch } from "../support/processes.ts";

test("the command has no finding for the DNS example, and leaves no record", async ({
  onTestFinished,
}) => {
  const service = await dnsService(onTestFinished);
  const env = { DNS_URL: service.url };
  const { code, stdout, stderr } = await launch([...cli, "check", "examples/dns/operator.ts"], {
    env,
  }).ended;
  expect(code, stdout + stderr).toBe(0);
  expect(await service.records()).toEqual([]);
});
