import { PassThrough } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { Cancellation } from "../../../src/base/index.ts";
import { BodyReader } from "../../../src/webhook/serving/body.ts";

const mebibyte = 1024 * 1024;

/** Sends five pieces, 4 s apart. Gives the length that was read, or the code of the rejection. */
async function sendInPieces(bytes) {
  const clock = new ManualClock();
  const request = Object.assign(new PassThrough(), { headers: { "content-length": 5 * bytes } });
  const outcome = new BodyReader(clock).read(request, new Cancellation()).then(
    ({ length }) => ({ length }),
    ({ code }) => ({ code }),
  );
  for (let piece = 0; piece < 5; piece++) {
    await clock.advance(4_000);
    request.write(Buffer.alloc(bytes));
    await nextTurn();
  }
  request.end();
  return outcome;
}

test("a large review that arrives steadily is read, although it takes 20 s", async () => {
  expect(await sendInPieces(mebibyte)).toEqual({ length: 5 * mebibyte });
});

test.for([10, mebibyte / 4])("a review that drips %i bytes at a time is refused", async (bytes) => {
  expect(await sendInPieces(bytes)).toEqual({ code: 408 });
});
