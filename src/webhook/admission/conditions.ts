// The API server matches a validator's conditions against the Scale or the Eviction, which has none of
// the object's fields. So for those requests the conditions are matched here, against the object.
import { Environment } from "@marcbachmann/cel-js";
import type { AdmissionRequest } from "../declarations.ts";

/** Whether a condition is false. One that cannot be worked out here excludes nothing. */
export function isExcluded(request: AdmissionRequest, expressions: readonly string[]): boolean {
  const environment = new Environment({
    unlistedVariablesAreDyn: true,
    homogeneousAggregateLiterals: false,
    enableOptionalTypes: true,
  });
  const { object = null, oldObject = null, ...rest } = request;
  const variables = JSON.parse(
    JSON.stringify({ object, oldObject, request: rest }),
    (_key, value: unknown) => (Number.isInteger(value) ? BigInt(value as number) : value),
  ) as Record<string, unknown>;
  return expressions.some((expression) => {
    try {
      return environment.evaluate(expression, variables) === false;
    } catch {
      return false;
    }
  });
}
