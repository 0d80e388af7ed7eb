import { isTurnSpent, laterTurn, LogLimiter, systemClock } from "../base/index.ts";
import { Converter, UnknownVersionError, type Resource } from "../crd/index.ts";
import type { CustomResourceDefinition } from "../kinds/index.ts";
import { formatKey } from "../resource/index.ts";
import type { ConversionWebhook } from "./declarations.ts";

export function convertAll(
  resource: Resource,
  installed: CustomResourceDefinition["spec"]["versions"],
): ConversionWebhook["convert"] {
  const converter = new Converter(resource, installed);
  const limiter = new LogLimiter(systemClock);
  return async ({ objects, desiredAPIVersion: to }, { json, logger, aborting }) => {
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
        converted.push(converter.convert(object, { to, json, onProblem }));
      } catch (cause) {
        if (cause instanceof UnknownVersionError) throw cause;
        throw new Error(
          `${resource.kind} ${key} cannot be converted from ${object.apiVersion} to ${to}`,
          { cause },
        );
      }
    }
    return converted;
  };
}
