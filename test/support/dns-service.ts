import { expect } from "vitest";
import { launch } from "./processes.ts";
import { eventually } from "./world.ts";

/** Starts the DNS example's stand-in service on a free port. */
export async function dnsService(defer) {
  const run = launch([process.execPath, "--import", "tsx", "examples/dns/service.ts"], {
    env: { PORT: "0" },
  });
  defer(() => {
    run.child.kill();
    return run.ended;
  });
  await eventually(() => expect(run.stdout, run.stderr).toContain("\n"));
  const url = run.stdout.trim();
  return { url, records: async () => (await fetch(`${url}/records`)).json() };
}
