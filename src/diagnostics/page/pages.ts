import * as dependencies from "#dependencies";
import type { Page, PageRequest, PageResponse } from "../../lifecycle/index.ts";
import type { DebugData } from "./data.ts";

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

type QueryValues = Readonly<Record<string, string | undefined>>;

/** The debug page's files, and the data that its script asks for. */
export function debugPages(data: DebugData): Page[] {
  const files = dependencies.debugPage();
  const objects = ({ filter = "", page = "0" }: QueryValues): string =>
    JSON.stringify(data.objects({ filter, page: Number(page) || 0 }));
  const object = ({ controller = "", key = "" }: QueryValues): string =>
    JSON.stringify(data.object({ controller, key }) ?? null);
  return [
    readOnly("/", { type: "html", text: () => files["index.html"]! }),
    ...Object.entries(files).map(([name, text]) =>
      readOnly(`/${name}`, { type: name.split(".").at(-1)!, text: () => text }),
    ),
    readOnly("/objects", { type: "json", text: objects }),
    readOnly("/object", { type: "json", text: object }),
  ];
}

function readOnly(
  path: string,
  { type, text }: { type: string; text: (parameters: QueryValues) => string },
): Page {
  const respond = ({ method, host = "", query }: PageRequest): PageResponse => {
    // Another site can make its own name resolve to loopback, but cannot change the name that the browser sends.
    if (!/^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i.test(host))
      return { code: 403, headers, body: "Open this page as localhost\n" };
    if (method !== "GET") return { code: 405, headers, body: "This page is read-only\n" };
    return {
      headers: { ...headers, "content-type": `${types[type]}; charset=utf-8` },
      body: text(Object.fromEntries(query)),
    };
  };
  return { port: "debug", path, respond };
}
