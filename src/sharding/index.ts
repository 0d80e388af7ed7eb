export { bucketCount } from "./buckets.ts";
export { Shards } from "./shards.ts";
