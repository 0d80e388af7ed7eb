import fc from "fast-check";
import { expect, test } from "vitest";
import { issue } from "../../../src/webhook/certificates/issue.ts";
import {
  bundleOf,
  fromSecretData,
  lifetimeMs,
  nextRotationStep,
  toSecretData,
  trustDelayMs,
} from "../../../src/webhook/certificates/rotation.ts";
import { check } from "../../support/property.ts";

const hostname = "a.b.svc";
const now = Date.now();
const [serving, next] = await Promise.all(
  [1, 2].map((years) => issue([hostname], { expiresAt: now + years * lifetimeMs })),
);

test("a working certificate is replaced only by one that has been trusted for long enough", () =>
  check(
    fc.property(
      fc.double({ min: 0, max: 1.5, noNaN: true }),
      fc.boolean(),
      fc.nat(2 * trustDelayMs),
      (age, hasNext, unchangedForMs) => {
        const step = nextRotationStep(
          { serving, next: hasNext ? next : undefined },
          { wallTime: now + age * lifetimeMs, hostname, unchangedForMs },
        );
        const working = hasNext
          ? unchangedForMs >= trustDelayMs
            ? "switch"
            : "wait"
          : age > 2 / 3
            ? "announce"
            : "wait";
        fc.pre(Math.abs(age - 1) > 1e-6 && Math.abs(age - 2 / 3) > 1e-6);
        expect(step.type).toBe(age > 1 ? "replace" : working);
        if (step.type === "wait") expect(step.forMs).toBeGreaterThan(0);
      },
    ),
  ));

test("a garbled part of the Secret counts as missing, and a certificate for another name is replaced", () => {
  const data = toSecretData({ serving, next });
  expect(bundleOf(fromSecretData(data))).toBe(serving.ca + next.ca);
  expect(fromSecretData({ ...data, "next-tls.key": data["tls.key"] }).next).toBeUndefined();
  for (const name of ["tls.crt", "tls.key", "ca.crt"])
    expect(fromSecretData({ ...data, [name]: data[`next-${name}`] })).toBeUndefined();
  expect(fromSecretData({ ...data, "tls.crt": "AAAA" })).toBeUndefined();
  expect(
    nextRotationStep({ serving }, { wallTime: now, hostname: "c.b.svc", unchangedForMs: 0 }).type,
  ).toBe("replace");
});
