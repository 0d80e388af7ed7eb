// One life of an operator under `keelson check`. It loads the file, and then does as it is told.
import { ignore, messageOf } from "../base/index.ts";
import { underTest, type OperatorUnderTest } from "../check/index.ts";
import { loadOperator } from "./load-operator.ts";

export interface Command {
  readonly id: number;
  readonly method: keyof OperatorUnderTest;
  readonly argument: unknown;
}

export type Reply = { readonly id: number; readonly result?: unknown; readonly error?: string };

const loading = loadOperator(process.argv[2] ?? "").then(underTest);
loading.catch(ignore);
process.on("disconnect", () => process.exit(1));
process.on("message", ({ id, method, argument }: Command) => {
  const reply = (outcome: Omit<Reply, "id">): void => void process.send?.({ id, ...outcome });
  loading
    .then((operator): Promise<unknown> => operator[method](argument as never))
    .then(
      (result) => reply({ result }),
      (error: unknown) => reply({ error: messageOf(error) }),
    );
});
