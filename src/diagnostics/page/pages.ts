import * as dependencies from "#dependencies";
import type { Page, PageRequest, PageResponse } from "../../lifecycle/index.ts";
import type { Query, Reply } from "./model.ts";

const headers = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};
const types: Readonly<Record<string, string>> = {
  html: "text/html",
  js: "text/javascript",
  css: "text/css",
  json: "application/json",
};

/** The debug page's files, and the replies that its script asks for. */
export function debugPages(reply: (query: Query) => Promise<Reply>): Page[] {
  const files = Object.entries(dependencies.debugPage()).map(([name, text]) =>
    readOnly(name === "index.html" ? "/" : `/${name}`, {
      type: name.split(".").at(-1)!,
      text: async () => text,
    }),
  );
  const text = async (query: Query): Promise<string> => JSON.stringify(await reply(query));
  return [...files, readOnly("/state", { type: "json", text })];
}

function readOnly(
  path: string,
  { type, text }: { type: string; text: (query: Query) => Promise<string> },
): Page {
  const respond = async ({ method, host = "", query }: PageRequest): Promise<PageResponse> => {
    // Another site can make its own name resolve to loopback, but cannot change the name that the browser sends.
    if (!/^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i.test(host))
      return { code: 403, headers, body: "Open this page as localhost\n" };
    if (method !== "GET") return { code: 405, headers, body: "This page is read-only\n" };
    return {
      headers: { ...headers, "content-type": `${types[type]}; charset=utf-8` },
      body: await text(Object.fromEntries(query)),
    };
  };
  return { port: "debug", path, respond };
}
