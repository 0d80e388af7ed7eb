import { referenceOf } from "../../deploy/index.ts";
import { print } from "../files.ts";
import { loadOperator } from "../load-operator.ts";

export async function docs(file: string): Promise<void> {
  const operator = await loadOperator(file);
  const { resources } = operator.requirements({ namespace: "default" });
  if (resources.length === 0)
    throw new Error(
      `${operator.name} uses no resource from defineResource, so there is nothing to document`,
    );
  await print(referenceOf(operator.name, resources));
}
