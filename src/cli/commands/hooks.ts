import { messageOf, unlessStopped } from "../../base/index.ts";
import { shutdownSignal } from "../../operator/index.ts";
import {
  hooksOperator,
  hooksSettings,
  shellLogger,
  type HooksSettings,
} from "../../shell/index.ts";
import { UsageError } from "../usage-error.ts";

export async function hooks(given: Readonly<Record<string, string | undefined>>): Promise<void> {
  let settings: HooksSettings;
  try {
    settings = hooksSettings(given);
  } catch (cause) {
    throw new UsageError(messageOf(cause), { cause });
  }
  const signal = shutdownSignal();
  const operator = await hooksOperator(settings, {
    logger: shellLogger(settings.operator.logLevel),
    signal,
  }).catch(unlessStopped(signal));
  if (operator) await operator.run({ signal });
}
