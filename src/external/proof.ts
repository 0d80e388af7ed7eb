// What shows that an entry is the operator's own, although others can write the owner that holds it.
import { createCipheriv, createDecipheriv, createHmac, hash, randomBytes } from "node:crypto";
import { canonicalJson } from "../base/index.ts";
import type { ExternalEntry, InventoryData } from "../children/index.ts";

interface Child extends Pick<ExternalEntry, "type" | "key"> {
  /** The owner's identity. */
  readonly owner: string;
}

const maxRequestBytes = 16 * 1_024;

/** Its end is a digest of its random start and of the child's name, so it cannot be claimed for another owner. */
export function tokenFor(
  { owner, type, key }: Child,
  nonce = randomBytes(6).toString("hex"),
): string {
  return nonce + hash("sha256", JSON.stringify([nonce, owner, type, key])).slice(0, 20);
}

export function sealOf({ owner, externals }: InventoryData, secret: Buffer): string {
  return createHmac("sha256", secret)
    .update(canonicalJson([owner, externals]))
    .digest("base64url")
    .slice(0, 22);
}

/** Without a seal, a token that fits the owner is still good to search by, and an ID is in doubt. */
export function vouchFor(
  stored: InventoryData,
  secret: Buffer | undefined,
): readonly ExternalEntry[] {
  const { owner, externals = [] } = stored;
  if (secret !== undefined && stored.seal === sealOf(stored, secret)) return externals;
  return externals.flatMap((entry): ExternalEntry | [] => {
    const fits = entry.token === tokenFor({ ...entry, owner }, entry.token?.slice(0, 12));
    if (entry.id === undefined) return fits ? entry : [];
    return { ...entry, token: fits ? entry.token : undefined, unproven: true };
  });
}

/** Gives nothing for a value that JSON would alter, or that is too large to store. */
export function encryptRequest(desired: unknown, secret: Buffer): string | undefined {
  let json: string | undefined;
  try {
    json = JSON.stringify(desired, function (this: Record<string, unknown>, name, value: unknown) {
      const isPlain =
        typeof value !== "object" ||
        [Object.prototype, Array.prototype, null].includes(value && Object.getPrototypeOf(value));
      const isAltered = value !== this[name] || value === Infinity || value === -Infinity;
      if (isAltered || !isPlain || typeof value === "function")
        throw new TypeError("It is not plain data");
      return value;
    });
  } catch {
    return undefined;
  }
  if (json === undefined || json.length > maxRequestBytes) return undefined;
  const iv = randomBytes(12);
  const cipher = createCipheriv("aes-256-gcm", cipherKey(secret), iv);
  const body = Buffer.concat([cipher.update(json), cipher.final()]);
  return Buffer.concat([iv, cipher.getAuthTag(), body]).toString("base64");
}

/** Gives nothing if it was encrypted with another key. */
export function decryptRequest(request: string, secret: Buffer): { desired: unknown } | undefined {
  const bytes = Buffer.from(request, "base64");
  try {
    const decipher = createDecipheriv("aes-256-gcm", cipherKey(secret), bytes.subarray(0, 12), {
      authTagLength: 16,
    });
    decipher.setAuthTag(bytes.subarray(12, 28));
    return {
      desired: JSON.parse(
        Buffer.concat([decipher.update(bytes.subarray(28)), decipher.final()]).toString(),
      ),
    };
  } catch {
    return undefined;
  }
}

function cipherKey(secret: Buffer): Buffer {
  return createHmac("sha256", secret).update("request").digest();
}
