import { get } from "node:http";
import { TerminalError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { shown } from "../support/browser.ts";
import { Widget } from "../support/widget.ts";
import { eventually, test, times } from "../support/world.ts";

/** A Widget fails, with its text as the message, for as long as it has a text. */
const failingWithText = {
  manageReady: true,
  reconcile({ spec: { text } }) {
    if (text) throw new TerminalError(text);
  },
};
const setText = (w, name, text) => w.edit(Widget, name, { spec: { text } });
const focused = (page) => page.evaluate(() => document.activeElement.innerText);

test.concurrent("the focus, a selection and a slow click survive rows that move", async ({ w }) => {
  for (const name of ["a", "b", "c"]) await w.widget(name);
  const { page, rowsAre, shows, refreshed } = await shown(w, failingWithText);
  const row = (name) => page.locator(`#objects a:has-text("/${name}")`);
  const selected = () => page.evaluate(() => String(getSelection()));
  await row("c").focus();
  await setText(w, "c", "broken");
  await rowsAre(["c", "a", "b"]);
  expect(await focused(page)).toContain("/c");

  await row("b").hover();
  await page.mouse.down();
  await setText(w, "b", "broken too");
  await refreshed();
  await page.mouse.up();
  await shows("h2", "/b");
  await rowsAre(["b", "c", "a"]);

  await page.locator("#findings .text").first().selectText();
  await w.edit(Widget, "b", { spec: { size: 2 } });
  await shows("#runs", "like the run before it");
  expect(await selected()).toBe("broken too");

  await row("a").locator("b").selectText();
  await setText(w, "a", "broken as well");
  await shows("#objects", "broken as well");
  expect(await selected()).toBe(`${w.ns}/a`);
});

test.concurrent(
  "Reload and Back keep the filter, the page and the object, and Next never leads to an empty list",
  async ({ w }) => {
    await times(150, (index) => w.widget(`shop-${index}`));
    await w.widget("other");
    const { page, shows, choose } = await shown(w, {});
    await page.locator("#filter").pressSequentially("shop-");
    await shows(".pager", "1–100 of 150");
    await page.dblclick(".pager a:has-text('Next')", { force: true });
    await shows(".pager", "101–150 of 150");
    await choose("shop-99");
    await page.reload();
    await shows(".pager", "101–150 of 150");
    await shows("h2", "shop-99");
    expect(await page.inputValue("#filter")).toBe("shop-");
    await page.goBack();
    await page.goBack();
    await shows(".pager", "1–100 of 150");
    expect(await page.inputValue("#filter")).toBe("shop-");
  },
);

test.concurrent.for([1180, 360])(
  "it works by keyboard alone, %i pixels wide",
  async (width, { w }) => {
    for (const name of ["a", "b", "other"]) await w.widget(name);
    const { page, rowsAre, shows } = await shown(w, {}, { width });
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await rowsAre(["a", "b", "other"]);
    await press("/", "ArrowDown", "ArrowDown", "Enter");
    await shows("h2", "/b");
    await eventually(async () =>
      expect(await page.evaluate(() => document.activeElement.tagName)).toBe("H2"),
    );
    await press("Escape");
    await eventually(async () => expect(await focused(page)).toMatch(/\/b\s+Widget/));
    await press("/");
    await page.keyboard.type("/other");
    await rowsAre(["other"]);
    await press("Shift+Tab", "Shift+Tab");
    expect(await focused(page)).toBe("0 Waiting");
  },
);

test.concurrent("cluster text stays text, and all text has a contrast of 4.5", async ({ w }) => {
  const hostile = '<img src=x onerror="document.title=1">';
  await Promise.all([w.widget("a", { text: hostile }), w.widget("b")]);
  const { page, shows, choose, screenshot } = await shown(w, {
    ...failingWithText,
    owns: [ConfigMap],
    async reconcile(widget, ctx) {
      await ctx.apply(ConfigMap, { metadata: { name: widget.metadata.name } });
      failingWithText.reconcile(widget);
    },
  });
  await choose("a");
  for (const part of ["#objects", "#findings", "#conditions", "#runs"]) await shows(part, hostile);
  await shows("#objects .good", "Ready");
  expect([await page.title(), await page.locator("img").count()]).toEqual(["test", 0]);
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await screenshot(colorScheme);
    const ratios = await page.$$eval("body *", contrastsOf);
    expect(ratios.length).toBeGreaterThan(40);
    expect(ratios.filter(({ ratio }) => !(ratio >= 4.5))).toEqual([]);
  }
});

/** It runs in the browser. The formula is WCAG's. */
function contrastsOf(elements) {
  const luminance = (color) => {
    const [red, green, blue] = color
      .match(/[\d.]+/g)
      .map((part) => part / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (element) => {
    const color = getComputedStyle(element).backgroundColor;
    return color === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : color;
  };
  return elements
    .filter((each) => [...each.childNodes].some((node) => node.data?.trim()))
    .map((each) => {
      const pair = [getComputedStyle(each).color, behind(each)].map(luminance);
      return { text: each.textContent, ratio: Math.max(...pair) / Math.min(...pair) };
    });
}

test.concurrent(
  "it is read-only, answers only as localhost, and says when the operator has gone",
  async ({ w }) => {
    await w.widget("a");
    const { url, shows, stop } = await shown(w, {});
    const foreign = await new Promise((resolve) =>
      get(`${url}state`, { headers: { host: "localhost.example.com" } }, (response) =>
        resolve(response.resume().statusCode),
      ),
    );
    expect([foreign, (await fetch(url, { method: "POST" })).status]).toEqual([403, 405]);
    await shows("#objects", "/a");
    await stop();
    await shows("#notices", "The operator cannot be reached");
  },
);
