import { expect } from "vitest";
import { browse } from "../support/browser.ts";
import { test } from "../support/world.ts";
import { packaged, release, soon } from "./support/pods.ts";

const Invoice = {
  apiVersion: "page.example.com/v1",
  kind: "Invoice",
  plural: "invoices",
  scope: "Namespaced",
};

const source = `import { createOperator, defineResource } from "keelson";
import * as z from "zod";
const Invoice = defineResource({ ...${JSON.stringify(Invoice)}, spec: z.object({}) });
const operator = createOperator({ name: "page" });
operator.controller(Invoice, {
  manageReady: true,
  reconcile({ metadata }) {
    if (metadata.name === "unpaid") throw new Error("cannot reach billing");
  },
});
export default operator;`;

test("through kubectl port-forward, the leader's page shows a failure without its text, and a standby's names the leader", async ({
  w,
}) => {
  const { deploy, ready, leader, uninstall, namespace } = await release(w, "page");
  await deploy(await packaged(w, { source }), {
    env: [{ name: "KEELSON_DEBUG_PORT", value: "8082" }],
  });
  const pods = await ready(2);
  for (const name of ["paid", "unpaid"])
    await w.admin.create(Invoice, { metadata: w.key(name), spec: {} });
  async function pageOf({ metadata: { name } }) {
    const forward = w.launch([w.plane.kubectl, "port-forward", "-n", namespace, name, ":8082"]);
    await soon(() => expect(forward.stdout, forward.stderr).toContain("Forwarding from 127.0.0.1"));
    return browse(w, { port: /127\.0\.0\.1:(\d+)/.exec(forward.stdout)[1] });
  }

  const leading = await leader();
  const { page, shows, choose, rowsAre } = await pageOf(leading);
  await shows(".counts", /1 Failing\s+1 Not Ready/);
  await rowsAre(["unpaid", "paid"]);
  await choose("unpaid");
  await shows("#findings", /The run has failed [^]*The run failed with Error/);
  expect(await page.content()).not.toContain("billing");

  const standby = await pageOf(pods.find(({ metadata }) => metadata.uid !== leading.metadata.uid));
  await standby.shows("#notices", `The leader is ${leading.metadata.name}`);
  // The Pod's own address answers on the health port, and not on the page's.
  const get = (port) => fetch(`http://${leading.status.podIP}:${port}/healthz`);
  expect((await get(8081)).status).toBe(200);
  await expect(get(8082)).rejects.toMatchObject({ cause: { code: "ECONNREFUSED" } });
  await uninstall();
});
