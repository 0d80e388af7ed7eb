import { expect, test } from "vitest";
import { msUntilPrivate } from "../../../src/webhook/registration/path-policy.ts";

const upgraded = {
  isAllowed: true,
  rollout: "unknown",
  isNew: false,
  wasPrivate: false,
  unchangedForMs: 0,
};

test.for([
  ["a first install", { isNew: true }, 0],
  ["a first install whose CA is cert-manager's", { rollout: "first" }, 0],
  [
    "an upgrade from a release that has private paths",
    { wasPrivate: true, rollout: "under-way" },
    0,
  ],
  ["an upgrade from 0.2 that is stuck", { rollout: "under-way", unchangedForMs: 1e9 }, Infinity],
  ["an upgrade from 0.2 that has ended", { rollout: "complete", unchangedForMs: 10_000 }, 20_000],
  ["an upgrade without our Deployment", {}, 600_000],
  ["a rollback of the manifests", { isAllowed: false, wasPrivate: true }, Infinity],
  [
    "a rollback of the Deployment alone",
    { rollout: "earlier-release", wasPrivate: true },
    Infinity,
  ],
])("the wait for private paths after %s", ([, facts, waitMs]) => {
  expect(msUntilPrivate({ ...upgraded, ...facts })).toBe(waitMs);
});
