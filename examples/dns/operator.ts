import { createOperator, defineExternal, defineResource } from "keelson";
import * as z from "zod";
import { dns, type StoredRecord } from "./client.ts";

export const Site = defineResource({
  apiVersion: "example.com/v1",
  kind: "Site",
  plural: "sites",
  scope: "Namespaced",
  spec: z.object({ hosts: z.array(z.hostname()), address: z.ipv4() }),
});

const DnsRecord = defineExternal<{ host: string; value: string }, StoredRecord>({
  name: "example.com/dns-record",
  create: (desired, { token, signal }) => dns.create({ ...desired, tag: token }, { signal }),
  get: (id, { signal }) => dns.get(id, { signal }),
  update: (found, desired, { signal }) => dns.replace(found.id, desired, { signal }),
  delete: (id, { signal }) => dns.delete(id, { signal }),
  // After a crash or a lost response, the token shows whether the record was created.
  recover: ({ token, signal }) => dns.findByTag(token, { signal }),
  pollMs: 60_000,
  rateLimit: { qps: 20, burst: 40 },
});

const operator = createOperator({ name: "dns-operator" });

operator.controller(Site, {
  owns: [DnsRecord],
  manageReady: true,
  async reconcile({ spec }, ctx) {
    for (const host of spec.hosts)
      await ctx.manage(DnsRecord, { host, value: spec.address }, { key: host });
    await ctx.prune(DnsRecord);
  },
});

export default operator;
