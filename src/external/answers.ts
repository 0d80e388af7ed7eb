// What only a person can tell. An ID is taken from the anchor alone: were it taken from the owner,
// whoever can edit that could name somebody else's child.
import { hash } from "node:crypto";
import { quote } from "../base/index.ts";
import {
  anchorKey,
  deletionMarkerKind,
  type ChildrenOptions,
  type ExternalEntry,
} from "../children/index.ts";
import { ExpectedWaitError, resourceName } from "../resource/index.ts";
import { nameOf } from "./naming.ts";

const lookAgainMs = 10_000;

/** Resolves to the child's ID, or to `undefined` if the answer is that there is none. It rejects without an answer. */
export async function answerAbout(
  entry: ExternalEntry,
  { about, options }: { about: "outcome" | "proof"; options: ChildrenOptions },
): Promise<string | undefined> {
  const { ownerClient, owner, kind } = options;
  const annotation = `keelson.dev/answer-${hash("sha256", entry.token ?? entry.id ?? "").slice(0, 12)}`;
  const key = anchorKey(options);
  const anchor = await ownerClient.get(deletionMarkerKind, key, { metadataOnly: true });
  const answer = anchor?.metadata.annotations?.[annotation]?.trim();
  if (answer === "none" || (!anchor && owner.metadata.annotations?.[annotation] === "none"))
    return undefined;
  if (answer && answer !== "ID") return answer;

  const { namespace, name } = owner.metadata;
  const question =
    about === "outcome"
      ? `It is unknown whether ${nameOf(entry)} was created. Look for one with the token ${entry.token}`
      : `Nothing proves that ${nameOf(entry)} with the ID ${quote(entry.id)} was made for this object. Check that`;
  const how = anchor
    ? `and answer with its ID, or with none: kubectl annotate controllerrevision ${key.name} -n ${key.namespace} ${annotation}=ID`
    : `delete it if it is there, and then run: kubectl annotate ${resourceName(kind)} ${name}${namespace ? ` -n ${namespace}` : ""} ${annotation}=none`;
  const reason = about === "outcome" ? "CreateOutcomeUnknown" : "ChildUnproven";
  throw new ExpectedWaitError(`${question}, ${how}`, { reason, retryAfterMs: lookAgainMs });
}
