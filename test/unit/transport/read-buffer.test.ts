import { expect, test } from "vitest";
import { ReadBuffer } from "../../../src/transport/read-buffer.ts";

test.for([
  ["a copy", (read) => Buffer.from(read), true],
  ["a view of the read", (read) => read.subarray(1), false],
])("after a body that is %s", ([, bodyOf, isReused]) => {
  const reads = new ReadBuffer();
  reads.sawBody(bodyOf(reads.next()));
  expect(reads.next() === reads.next()).toBe(isReused);
});
