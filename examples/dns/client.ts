// What a DNS provider's own package would give you. DNS_URL names the service.
import { RetryableError } from "keelson";

export type StoredRecord = { id: string; host: string; value: string; tag: string };
type Call = { signal: AbortSignal };

async function send<T>(path: string, init: RequestInit): Promise<T | undefined> {
  const response = await fetch(`${process.env.DNS_URL ?? "http://127.0.0.1:8053"}${path}`, init);
  const body = await response.text();
  if (response.status === 404) return undefined;
  if (response.status === 429)
    throw new RetryableError("The DNS service is busy", { retryAfterMs: 1_000 });
  if (!response.ok) throw new Error(`The DNS service responded with ${response.status}`);
  return JSON.parse(body) as T;
}

const pathOf = (id: string): string => `/records/${encodeURIComponent(id)}`;

export const dns = {
  create: async (record: Omit<StoredRecord, "id">, call: Call) =>
    (await send<StoredRecord>("/records", {
      ...call,
      method: "POST",
      body: JSON.stringify(record),
    }))!,
  get: (id: string, call: Call) => send<StoredRecord>(pathOf(id), call),
  replace: (id: string, record: Partial<StoredRecord>, call: Call) =>
    send<StoredRecord>(pathOf(id), { ...call, method: "PUT", body: JSON.stringify(record) }),
  delete: (id: string, call: Call) => send(pathOf(id), { ...call, method: "DELETE" }),
  findByTag: async (tag: string, call: Call) =>
    (await send<StoredRecord[]>(`/records?tag=${encodeURIComponent(tag)}`, call))?.[0],
};
