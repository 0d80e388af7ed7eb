// An operator's file under `keelson check`. It loads the file, and then does as it is told.
import { checkOptionNames, ignore, messageOf } from "../../base/index.ts";
import {
  brokenInvariant,
  checkSettings,
  settingNames,
  underTest,
  type CheckSettings,
  type OperatorUnderTest,
} from "../../check/index.ts";
import type { UnknownObject } from "../../resource/index.ts";
import type { ExecHandler, ExecOutcome } from "../../testing/index.ts";
import { operatorIn } from "../operator-export.ts";

/** What the process can be asked: to be one life of the operator, or to run what the file exports as `check`. */
export interface CheckProcess extends OperatorUnderTest {
  settings(): Promise<{ names: string[]; ignore: CheckSettings["ignore"] }>;
  keepCode(): Promise<void>;
  observe(): Promise<unknown>;
  reset(): Promise<void>;
  brokenInvariant(objects: UnknownObject[]): Promise<string | undefined>;
  exec(call: Parameters<ExecHandler>[0]): Promise<ExecOutcome>;
}

export interface Command {
  readonly id: number;
  readonly method: keyof CheckProcess;
  readonly argument: unknown;
}

export type Reply = { readonly id: number; readonly result?: unknown; readonly error?: string };

interface Source {
  readonly load: () => Promise<{ check?: CheckSettings; default?: { check?: CheckSettings } }>;
  readonly keepCode: () => void;
}

async function methodsOf(file: string, { load, keepCode }: Source): Promise<CheckProcess> {
  const module = await load();
  // The exports of CommonJS are one level down.
  const settings = module.check ?? module.default?.check ?? {};
  return {
    ...underTest(operatorIn(module as object, file)),
    async settings() {
      checkOptionNames(settings, { of: `The export "check" of ${file}`, known: settingNames });
      checkSettings(settings);
      const given = Object.entries(settings).filter(([, value]) => value !== undefined);
      return { names: given.map(([name]) => name), ignore: settings.ignore };
    },
    keepCode: async () => keepCode(),
    observe: async () => settings.external?.observe(),
    async reset() {
      await settings.external?.reset();
    },
    brokenInvariant: async (objects) => brokenInvariant(settings.always, objects),
    exec: async (call) => settings.exec?.(call),
  };
}

export function serve(file: string, source: Source): void {
  const loading = methodsOf(file, source);
  loading.catch(ignore);
  // Ctrl-C reaches this process too, and it is still needed for the clean-up of the present case.
  process.on("SIGINT", ignore);
  process.on("disconnect", () => process.exit(1));
  process.on("message", ({ id, method, argument }: Command) => {
    const reply = (outcome: Omit<Reply, "id">): void => void process.send?.({ id, ...outcome });
    loading
      .then((operator): Promise<unknown> => operator[method](argument as never))
      .then((result) => reply({ result }))
      .catch((error: unknown) => reply({ error: messageOf(error) }));
  });
}
