import { get } from "node:http";
import { ConfigMap, Deployment, Service } from "keelson/kinds";
import { chromium } from "playwright-core";
import { expect } from "vitest";
import { controlled } from "../support/controlled.ts";
import { Widget } from "../support/widget.ts";
import { eventually, test, times } from "../support/world.ts";

const hostile = '<img src=x onerror="document.title=1">';

test("the page shows an object among 5,000, follows it live, and treats cluster text as text", async ({
  w,
}) => {
  await times(4_999, (index) => w.widget(`shop-${index}`));
  await w.widget("checkout", { text: "example.com/checkout:1" });
  const { operator } = controlled(
    w,
    {
      owns: [Deployment, Service],
      reads: [ConfigMap],
      async reconcile({ metadata: { name }, spec }, ctx) {
        if (name !== "checkout") return;
        const labels = { app: name };
        const plan = await ctx.get(ConfigMap, { name: "plan" });
        await ctx.list(ConfigMap, { labels: { theme: "default" } });
        const template = {
          metadata: { labels },
          spec: { containers: [{ name, image: spec.text }] },
        };
        await ctx.apply(Deployment, {
          metadata: { name },
          spec: { replicas: spec.size, selector: { matchLabels: labels }, template },
        });
        await ctx.apply(Service, {
          metadata: { name },
          spec: { selector: labels, ports: [{ port: 80 }] },
        });
        ctx.setCondition({
          type: "Ready",
          status: plan ? "True" : "False",
          reason: plan ? "Deployed" : "PlanMissing",
          message: plan?.data.note,
        });
        if (!plan)
          ctx.events.record({
            type: "Warning",
            reason: "PlanMissing",
            message: "There is no ConfigMap named plan",
          });
      },
    },
    { name: "shop-operator", debug: { port: 0 } },
  );
  await eventually(() => expect(operator.inspect().controllers[0]?.state).toBe("running"));
  await w.settled(operator);

  const url = `http://localhost:${operator.inspect().ports.debug}/`;
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  w.defer(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1180, height: 640 } });
  const requests = [];
  const errors = [];
  page
    .on("request", (request) => requests.push(request.url()))
    .on("pageerror", (error) => errors.push(error));
  const shows = (selector, text) =>
    eventually(async () => expect(await page.textContent(selector)).toContain(text));
  await page.goto(url);
  await shows("#count", "1–100 of 5000");
  await page.click("#next");
  await shows("#count", "101–200 of 5000");
  await page.fill("#filter", "shop-4998");
  await page.click("#objects a:only-child");
  await shows("h2", "shop-4998");
  await page.fill("#filter", "");
  await page.click("#objects a:has-text('checkout')");
  await shows(".graph", "Deployment checkout");
  await shows("ol", "There is no ConfigMap named plan");

  await w.map("plan", { note: "On the gold plan" });
  await shows("main", "On the gold plan");
  await w.edit(Widget, "checkout", { spec: { size: 3 } });
  await shows("ol", "spec.replicas");
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.SCREENSHOTS ?? w.folder}/${colorScheme}.png` });
  }
  await w.map("plan", { note: hostile });
  await shows("main", hostile);
  expect([await page.title(), errors, requests.filter((each) => !each.startsWith(url))]).toEqual([
    "shop-operator",
    [],
    [],
  ]);

  const foreign = await new Promise((resolve) =>
    get(`${url}objects`, { headers: { host: "localhost.example.com" } }, (response) =>
      resolve(response.resume().statusCode),
    ),
  );
  expect([foreign, (await fetch(url, { method: "POST" })).status]).toEqual([403, 405]);
});
