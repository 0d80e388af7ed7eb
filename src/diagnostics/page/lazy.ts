/** Only an operator that serves the page loads this. */
export async function loadPageCode(): Promise<
  typeof import("./pages.ts") & typeof import("./reporter.ts")
> {
  return { ...(await import("./pages.ts")), ...(await import("./reporter.ts")) };
}
