// What the operator has made in other systems during one case, as its handlers have reported it.
import { quote, systemClock } from "../../base/index.ts";
import { externalNameOf } from "../../external/index.ts";
import { formatKey, parseIdentity, type UnknownObject } from "../../resource/index.ts";
import type { CallOutcome, TappedCall, Verdict } from "../operators/external-tap.ts";
import type { Ledger, OperatorWrite, Tracked } from "./ledger.ts";
import { Stuck } from "./setup.ts";

type Change = Omit<OperatorWrite, "part" | "action" | "attempt">;

interface ExternalChild {
  readonly type: string;
  /** With its key and its owner. */
  readonly name: string;
  readonly id: string;
  readonly token: string | undefined;
  readonly createdAt: number;
  fields: CallOutcome["fields"];
  isKept: boolean;
  isGone: boolean;
  /** `get` has shown it. */
  isSeen?: boolean;
  /** A delete has followed its creation. That may take others with it, as a zone does its records. */
  mayBeGone?: boolean;
}

export class ExternalChildren {
  readonly all: ExternalChild[] = [];
  readonly #ledger: Ledger;
  /** They are not in the ledger, as the server does not have them. */
  readonly #places = new Map<string, Tracked>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Those that the operator has yet to delete. */
  get held(): ExternalChild[] {
    return this.all.filter(({ isGone, isKept }) => !isGone && !isKept);
  }

  /** The child that a read is to wait for. */
  expectedBy(call: TappedCall): Verdict["expected"] {
    const child = this.#childOf(call);
    const isBound =
      call.operation === "recover" ||
      (call.operation === "get" && !(child?.isSeen && child.mayBeGone));
    return child && isBound
      ? { id: child.id, ageMs: systemClock.now() - child.createdAt }
      : undefined;
  }

  /** Gives the change that a call has made, if any. Throws if it shows a duplicate or a lost child. */
  note(call: TappedCall, { hasFailed, id, fields }: CallOutcome): Change | undefined {
    const child = this.#childOf(call);
    if (child) child.isKept = call.isKept;
    if (call.operation === "delete") for (const each of this.all) each.mayBeGone = true;
    if (hasFailed) return undefined;
    switch (call.operation) {
      case "create":
        return id === undefined || id === child?.id
          ? undefined
          : this.#noteCreated(call, { id, fields });
      case "update": {
        const paths = Object.keys(fields ?? {}).filter(
          (name) => fields![name] !== child?.fields?.[name],
        );
        if (child) Object.assign(child, { fields, id: id ?? child.id });
        return this.#change(call, { type: "changed", paths });
      }
      case "delete":
        return this.#change(call, { type: "deleted", paths: [] });
      case "get":
      case "recover":
        if (child && id === child.id) child.isSeen ||= call.operation === "get";
        if (child === undefined || id === child.id) return undefined;
        if (call.operation === "recover" || !child.mayBeGone)
          this.#fail(
            call,
            `${call.operation} did not find ${child.name}, which create had made with the ID ${quote(child.id)}`,
          );
        child.isGone = call.operation === "get";
        return undefined;
    }
  }

  #noteCreated(call: TappedCall, made: Pick<ExternalChild, "id" | "fields">): Change {
    const { type, token, isKept } = call;
    const name = nameOf(call);
    const twin = this.held.find((each) => each.name === name);
    this.all.push({
      ...made,
      type,
      name,
      token,
      isKept,
      isGone: false,
      createdAt: systemClock.now(),
    });
    if (twin)
      this.#fail(
        call,
        `${name} was made twice, with the IDs ${quote(twin.id)} and ${quote(made.id)}`,
      );
    return this.#change(call, { type: "created", paths: [] });
  }

  #childOf({ type, id, token }: TappedCall): ExternalChild | undefined {
    const isMeant = (each: ExternalChild): boolean =>
      id === undefined ? each.token === token : each.id === id;
    return this.all.findLast((each) => each.type === type && !each.isGone && isMeant(each));
  }

  /** The clean-up after a case must remove all that it can. */
  #fail({ type, operation }: TappedCall, message: string): void {
    if (this.#ledger.part === "clean-up") return;
    throw new Stuck(message, {
      type: operation === "create" ? "duplicate" : "not-found",
      key: `${type} ${operation}`,
    });
  }

  #change(call: TappedCall, what: Pick<Change, "type" | "paths">): Change {
    const name = nameOf(call);
    const place = this.#places.get(name) ?? {
      id: name,
      path: "",
      original: undefined,
      states: [],
      madeBy: "operator",
    };
    this.#places.set(name, place);
    const object = {
      kind: call.type,
      metadata: { name: name.slice(call.type.length + 1), uid: name },
    } as UnknownObject;
    return { ...what, place, object, text: `${what.type} ${name}`, isExternal: true };
  }
}

function nameOf(call: TappedCall): string {
  return `${externalNameOf(call)} of ${formatKey(parseIdentity(call.owner)!)}`;
}
