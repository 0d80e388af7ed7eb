import { checkOperator } from "keelson/testing";
import { expect } from "vitest";
import { sound } from "../support/corpus/planted.ts";
import { testOnFreePlane } from "../support/free-plane.ts";

const test = testOnFreePlane();

test.for(Object.entries(sound))(
  "there is no finding for %s",
  { timeout: 600_000 },
  async ([, options], { plane }) => {
    expect((await checkOperator({ plane, ...options })).findings).toEqual([]);
  },
);
