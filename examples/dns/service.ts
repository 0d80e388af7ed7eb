// A stand-in for a DNS provider, which assigns its own IDs. Run it with `npx tsx service.ts`.
import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { StoredRecord } from "./client.ts";

const records = new Map<string, StoredRecord>();

async function respond(request: IncomingMessage): Promise<unknown> {
  const { pathname, searchParams } = new URL(request.url!, "http://localhost");
  const tag = searchParams.get("tag");
  if (request.method === "GET" && pathname === "/records")
    return [...records.values()].filter((record) => tag === null || record.tag === tag);

  const id = request.method === "POST" ? randomUUID() : pathname.slice("/records/".length);
  const stored = records.get(id);
  if (request.method === "DELETE") records.delete(id);
  if (request.method !== "POST" && (request.method !== "PUT" || !stored)) return stored;
  records.set(id, { ...stored, ...((await json(request)) as StoredRecord), id });
  return records.get(id);
}

const server = createServer((request, response) => {
  respond(request).then(
    (body) => response.writeHead(body ? 200 : 404).end(JSON.stringify(body)),
    () => response.writeHead(400).end(),
  );
});
server.listen(Number(process.env.PORT ?? 8053), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`),
);
