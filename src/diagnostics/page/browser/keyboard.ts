import { linkToObject } from "./address.ts";

const find = (selector: string): HTMLElement | null => document.querySelector(selector);

/** Beside Tab and Enter: `/` goes to the filter, the arrows through the list, and Escape back to it. */
export function listenToKeys(): void {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const target = targetOf(event);
    if (!target) return;
    event.preventDefault();
    // A narrow window shows the list only while no object is chosen.
    if (target.checkVisibility()) return target.focus();
    addEventListener("hashchange", () => target.focus(), { once: true });
    location.assign(linkToObject({}));
  });
  addEventListener("click", ({ target, detail: mouseClicks }) => {
    const row = (target as Element).closest<HTMLElement>("#objects a");
    if (row === null) return;
    // By then the address has changed, and the object's heading is there.
    const follow = (): void => {
      if (mouseClicks === 0 || !row.checkVisibility()) find("h2")?.focus();
    };
    if (row.ariaCurrent) follow();
    else addEventListener("hashchange", follow, { once: true });
  });
}

function targetOf({ key, target }: KeyboardEvent): HTMLElement | null | undefined {
  const filter = find("#filter");
  const rows = [...document.querySelectorAll<HTMLElement>("#objects a")];
  const index = rows.indexOf(target as HTMLElement);
  if (key === "/" && target !== filter) return filter;
  if (key === "Escape" && target !== filter) return find("#objects a[aria-current]") ?? filter;
  if (key === "ArrowDown" && (index >= 0 || target === filter)) return rows[index + 1];
  if (key === "ArrowUp" && index >= 0) return rows[index - 1] ?? filter;
  return undefined;
}
