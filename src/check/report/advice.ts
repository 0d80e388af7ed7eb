import { externalName, type Difference } from "../compare/compare.ts";
import type { Failure } from "../operators/operator-under-test.ts";
import type { Property } from "../options.ts";

/** What stands in braces is about Keelson's own API, and is left out for a foreign operator. */
export const advice = {
  loop: "Write only values that stay the same from run to run, and choose a time or a random value once",
  ended: "No spec or fault may end the process, or keep a run from ending",
  forbidden:
    "Declare that right in the permissions of createOperator, or the kind in owns or reads",
  invariant:
    "Order the writes so that it holds after each of them, and work the next one out from what exists",
  "lost-data":
    "Delete what holds data only when the spec says so, and never because something else is missing or late{. Call ctx.prune only in a run that has applied or ensured all that it wants}",
  held: "The clean-up must end, even when what it removes is gone already. Children with an owner reference go only after their owner, so do not wait for them",
  leftBehind:
    'Give it an owner reference{, as ctx.apply does}. One in another namespace or without one needs {ownedBy: "label", or }a finalizer that deletes it',
  leftOutside: "Remove it in a finalizer that is stored before anything is created",
  undeleted: "The type's delete must remove the child, and its get must then give undefined",
  duplicate:
    'With recover: "retry", create must give the same child for the same token. Otherwise store the token on the child, and let recover search for it',
  "not-found":
    "create must store its token where recover looks for it, and give the ID that get takes. If the other system shows a new child late, raise visibleWithinMs",
  deletedAtWork:
    "The clean-up must cope with work that is half done. Let it look for all that could exist, and not only for what the status lists",
  restart:
    "A run must give the same result for the same input. Keep a random value or a time that you have chosen once, {with ctx.ensure or }in the status, and nothing in memory",
  crash:
    "Each run must work out what is left to do from what exists, and not from a flag or from memory. Do the work before you record that it is done, and make it safe to repeat",
  "lost-reply":
    "A write that has failed may still have happened. Let the error through so that the run is retried, and look before you create",
  "failed-write":
    "Let the error through so that the run is retried, and note nothing as done, in memory or in the status, before its write has succeeded",
  madeTwice:
    "What is created in another system is lost if its ID is never stored. Name or tag it after the object's UID, and look for that before you create",
  stale:
    "A run sees only the newest state, and may see it late. Act on what exists now, and not {on ctx.triggers, }on a state that passes, or on a write being visible in another cache",
  "cut-off":
    "Ask each cluster in every run. Note nothing as done for one whose call has failed, and do not take one that is unreachable for one that has nothing",
  drift:
    "Watch the kind and apply the child in every run{, as owns and ctx.apply do}. Do not skip it because the child exists, or because the status says that it is done",
  recreated:
    "An object that has an old name is a new object. Keep nothing by name from one to the next, in memory or in the cluster, or go by its UID",
  editedAtWork:
    "A spec can change at any moment. Work from the present spec in every run, and undo what was begun for an earlier one",
  waitsForHealth:
    "Apply the spec first and wait for readiness afterwards, or a bad spec can never be corrected",
  stuckPod:
    'A StatefulSet does not replace a Pod that has never become ready, even after its template is corrected. Delete such a Pod when it is not of the updateRevision, or set podManagementPolicy: "Parallel"',
  staysRefused:
    "A corrected spec must be acted on, so let no failure be final, and clear what it has put in the status",
  timeUp:
    "When the time that a run has asked for has come, the next must do what was due, and ask for a later one",
};

export function adviceOnFailure({ type, text }: Failure, property: Property): string {
  if (type === "mistake")
    return "Handle that state in the code. If it comes from a spec that makes no sense, forbid the spec in the schema";
  if (type === "invalid" && /immutable|may not change|cannot change|Forbidden: updates/.test(text))
    return "The server lets that field of the child be set only once. Keep the spec out of it, {pass recreate: true to ctx.apply, }or forbid the edit with the rule self == oldSelf";
  if (type === "invalid")
    return "Make the child valid for every spec that the schema allows, or narrow the schema";
  if (/AlreadyExists|already exists|NotFound|not found/i.test(text) && property !== "settles")
    return "A step may have been taken already by a run that did not end. Look first, or take that response as success";
  return "Make the run succeed{, or throw TerminalError if it cannot}";
}

export function adviceOnCrash(found: readonly Difference[]): string {
  const first = found.find(({ madeBy, path }) => madeBy !== "checker" && path[0] !== "status");
  const start = "Each run must work out what is left to do from what exists";
  if (first?.type === "missing")
    return `${start}. Make each child whenever it is missing, and not only in the run that makes another`;
  if (first?.type === "extra")
    return `${start}. Pods go on ending while the operator is down, so look for what is too much in every run, and do not wait to see a state that passes`;
  return advice.crash;
}

/** For an outcome that depends on an earlier spec. */
export function adviceOnHistory([first, ...others]: readonly Difference[]): string {
  const {
    name,
    type,
    text,
    kind,
    path,
    madeBy: maker,
  } = [first!, ...others].find(
    ({ madeBy, path: [top] }) => madeBy !== "checker" && top !== "status",
  ) ?? first!;
  if (name === externalName)
    return "Compare what the other system has with the spec in every run, and update or remove what differs";
  if (path[0] === "status")
    return "Work the status out anew in every run, and set a field to undefined when it no longer holds";
  if (maker === "cluster")
    return `Bring each ${kind} of a workload in line with the present spec in every run`;
  if (type === "extra")
    return `Delete the ${kind} that an earlier spec has made{, as ctx.prune does}`;
  if (type === "missing")
    return `Apply the ${kind} in every run, and not only in an object's first`;
  return text.startsWith("expected nothing")
    ? "A merge keeps what the spec no longer has. Apply the whole child{, as ctx.apply does}, or remove such keys yourself"
    : "Apply the whole child in every run, and not only when it is missing or when one chosen field has changed";
}
