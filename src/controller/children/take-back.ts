import { isApiError } from "../../client/index.ts";
import { formatKey, type Kind, type KubeObject, type ObjectKey } from "../../resource/index.ts";
import { OwnerDeletedError } from "../errors.ts";
import type { ChildrenOptions } from "./children.ts";

/**
 * An orphaning delete of the owner takes the owner reference off its children. If we then put it
 * back, the garbage collector would delete what the user meant to keep. Our cache may not show
 * that delete yet, so the server is asked before the write, and again after it.
 */
export async function whileOwnerLives(
  write: () => Promise<KubeObject>,
  options: Pick<ChildrenOptions, "client" | "kind" | "owner"> & {
    child: { kind: Kind; key: ObjectKey };
  },
): Promise<KubeObject> {
  const { client, kind, owner, child } = options;
  const { uid } = owner.metadata;
  const lives = async (): Promise<boolean> => {
    const live = await client.refresh(kind, owner.metadata);
    return live?.metadata.uid === uid && live.metadata.deletionTimestamp === undefined;
  };
  if (await lives()) {
    const stored = await write();
    if (await lives()) return stored;
    const index = stored.metadata.ownerReferences?.findIndex((each) => each.uid === uid);
    const path = `/metadata/ownerReferences/${index}`;
    const json = [
      { op: "test", path: `${path}/uid`, value: uid },
      { op: "remove", path },
    ] as const;
    // Invalid: the garbage collector has taken the reference off already.
    await client.patch(child.kind, child.key, { json }).catch((error: unknown) => {
      if (!isApiError(error, "Invalid", "NotFound")) throw error;
    });
  }
  throw new OwnerDeletedError(
    `${owner.kind} ${formatKey(owner.metadata)} is being deleted, so it cannot adopt ${child.kind.kind} ${formatKey(child.key)}`,
  );
}
