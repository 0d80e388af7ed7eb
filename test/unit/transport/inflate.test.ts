import { once } from "node:events";
import { PassThrough } from "node:stream";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { inflate } from "../../../src/transport/inflate.ts";

test("a small piece is passed on although no more follows", async () => {
  const source = new PassThrough();
  const plain = inflate(source);
  for (const line of ["first\n", "second\n"]) {
    source.write(gzipSync(line));
    expect(String(await once(plain, "data"))).toBe(line);
  }
  plain.destroy();
});
