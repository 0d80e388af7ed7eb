import { isTurnSpent, laterTurn, LogLimiter, systemClock } from "../../base/index.ts";
import {
  isAsConverted,
  UnknownVersionError,
  type Converter,
  type Resource,
} from "../../crd/index.ts";
import type { CustomResourceDefinition } from "../../kinds/index.ts";
import { formatKey } from "../../resource/index.ts";
import type { ConversionWebhook } from "../declarations.ts";
import { checkWhole, WouldLoseError } from "./losing.ts";

export function convertAll(
  resource: Resource,
  current: () => { converter: Converter; installed: CustomResourceDefinition | undefined },
): ConversionWebhook["convert"] {
  const limiter = new LogLimiter(systemClock);
  return async ({ objects, desiredAPIVersion: to }, { json, logger, aborting }) => {
    const { converter, installed } = current();
    const converted: unknown[] = [];
    for (const object of objects) {
      if (isTurnSpent()) await laterTurn();
      aborting.throwIfAborted();
      const key = formatKey(object.metadata ?? { name: "" });
      const onProblem = (problem: string): void => {
        const allowed = limiter.allow(`${key} ${problem}`);
        if (allowed)
          logger.warn({ key, ...allowed }, `An object was converted with a loss. ${problem}`);
      };
      try {
        const result = converter.convert(object, { to, json, onProblem });
        // For a delete too, the server converts the object as it has read it, and stores nothing of the result.
        if (
          installed &&
          isOnlyForWrites(installed, { from: object.apiVersion, to }) &&
          !isAsConverted(object, json)
        )
          [object, result].forEach(checkWhole);
        converted.push(result);
      } catch (cause) {
        if (cause instanceof UnknownVersionError || cause instanceof WouldLoseError) throw cause;
        throw new Error(
          `${resource.kind} ${key} cannot be converted from ${object.apiVersion} to ${to}`,
          { cause },
        );
      }
    }
    return converted;
  };
}

/**
 * A review does not say whether it is for a read or a write, and a read must never fail. But no
 * read converts into the storage version from one in which nothing is stored.
 */
function isOnlyForWrites(
  { spec, status }: CustomResourceDefinition,
  { from, to }: { from: string; to: string },
): boolean {
  const isToStorage = spec.versions.some(
    ({ name, storage }) => storage && `${spec.group}/${name}` === to,
  );
  return (
    isToStorage &&
    status?.storedVersions?.every((name) => `${spec.group}/${name}` !== from) === true
  );
}
