import { expect } from "vitest";
import { eventually } from "./world.ts";

/** Runs with a ServiceAccount that has the derived rules and nothing else. */
export async function runConfined(w, operator, options = {}) {
  const token = await w.token(operator.name);
  await w.applyAll(operator.requirements({ namespace: w.ns, ...options }).rbac);
  const client = await w.open({ kubeconfig: w.kubeconfig({ user: { token } }) });
  const running = w.run(operator, { client, logger: w.logs.logger, ...options });
  await eventually(() =>
    expect(operator.inspect()).toMatchObject({ isReady: true, phase: "running" }),
  );
  return running;
}
