// Which bucket a key is in. Replicas of different releases must agree on that, so it must never change.

export const bucketCount = 256;

/** A set of buckets: bit n stands for bucket n. */
export type Buckets = bigint;

const bits = Array.from({ length: bucketCount }, (_, bucket) => 1n << BigInt(bucket));

/** MurmurHash3's finalizer. */
export function mix(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}

/** 32-bit FNV-1a over UTF-16 code units, and then mixed, since names often differ only at their end. */
function hashOf(text: string): number {
  let value = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    value = Math.imul(value ^ text.charCodeAt(index), 0x01000193);
  return mix(value);
}

/** The key is `namespace/name`, or the name alone. */
export function bucketOf(key: string): number {
  return hashOf(key) % bucketCount;
}

export function hasKey(buckets: Buckets, key: string): boolean {
  return (buckets & bits[bucketOf(key)]!) !== 0n;
}

/** Each as a set of its own. */
export function eachBucket(buckets: Buckets): Buckets[] {
  return bits.filter((bit) => (buckets & bit) !== 0n);
}

export function bucketsWhere(isIn: (bucket: number) => boolean): Buckets {
  return bits.reduce((buckets, bit, bucket) => (isIn(bucket) ? buckets | bit : buckets), 0n);
}
