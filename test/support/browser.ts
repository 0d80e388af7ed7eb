import { chromium } from "playwright-core";
import { expect } from "vitest";
import { controlled } from "./controlled.ts";
import { eventually } from "./world.ts";

/** The live page in Chromium. At the end it must have had no error, and loaded nothing from elsewhere. */
export async function browse(w, { port, width = 1180, height = 760 }) {
  const url = `http://localhost:${port}/`;
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  const page = await browser.newPage({ viewport: { width, height } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  w.defer(async () => {
    await browser.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  const texts = (selector) => page.locator(selector).allInnerTexts();
  const shows = (selector, pattern) =>
    eventually(async () => expect((await texts(selector)).join("\n")).toMatch(pattern));
  return {
    page,
    url,
    texts,
    shows,
    rowsAre: (names) =>
      eventually(async () =>
        expect((await texts("#objects b")).map((key) => key.split("/").at(-1))).toEqual(names),
      ),
    choose: async (name) => {
      await page.locator(`#objects a:has(b:text-matches("/${name}$"))`).first().click();
      await shows("h2", `/${name}`);
      await shows("#next-run", /./);
    },
    /** Resolves when the page has drawn what it was told after this call. */
    refreshed: async () => {
      for (let count = 0; count < 2; count++) await page.waitForRequest(/\/state/);
    },
    /** With SCREENSHOTS set to a folder, they are kept for a look. */
    screenshot: (name) =>
      page.screenshot({ path: `${process.env.SCREENSHOTS ?? w.folder}/${name}.png` }),
  };
}

export async function browseOperator(w, operator, options) {
  const port = await eventually(() => {
    expect(operator.inspect().ports.debug).toBeDefined();
    return operator.inspect().ports.debug;
  });
  return browse(w, { port, ...options });
}

/** A controller of Widgets, and its page. */
export async function shown(w, controller, options) {
  const running = controlled(w, controller, { debug: { port: 0 } });
  return { ...running, ...(await browseOperator(w, running.operator, options)) };
}
