import { checkOptionNames, quote } from "../base/index.ts";
import {
  isSubdomain,
  TerminalError,
  type KubeObject,
  type ObjectReference,
  type Readiness,
} from "../resource/index.ts";

/** The options of `ctx.applyAll`. */
export interface ApplyAllOptions {
  /** An account in the owner's namespace, as which all is written and deleted. If the option is there, it needs a name. */
  readonly serviceAccount?: string | undefined;
  /** Lets the operator's own rights serve for what is cluster-scoped, in another namespace, or a role or a binding. */
  readonly anywhere?: boolean | undefined;
  /** Takes over objects that exist and have no controller. */
  readonly adopt?: boolean | undefined;
  /** Writes nothing, and tells what would be done. */
  readonly dryRun?: boolean | undefined;
}

/** What `ctx.applyAll` would do. Its `state` is `ready` if that is nothing. */
export interface Preview extends Readiness {
  readonly created: readonly ObjectReference[];
  /** Each with its first ten paths, and never values. */
  readonly changed: readonly (ObjectReference & { readonly paths: readonly string[] })[];
  readonly deleted: readonly ObjectReference[];
}

/** As whom a call writes, and whether it is kept to the owner's namespace. */
export interface Rights {
  readonly serviceAccount: string | undefined;
  readonly isConfined: boolean;
}

export function rightsOf(options: ApplyAllOptions, owner: KubeObject): Rights {
  checkOptionNames(options, {
    of: "ctx.applyAll",
    known: ["serviceAccount", "anywhere", "adopt", "dryRun"],
  });
  const { serviceAccount } = options;
  const isAnywhere = options.anywhere === true;
  const isNamespaced = owner.metadata.namespace !== undefined;
  if (serviceAccount === undefined && (isAnywhere || !("serviceAccount" in options)))
    return { serviceAccount, isConfined: isNamespaced && !isAnywhere };

  const refuse = (message: string): TerminalError =>
    new TerminalError(message, { reason: "InvalidServiceAccount" });
  if (!serviceAccount)
    throw refuse(
      "No serviceAccount is named. Name the ServiceAccount as which the manifests are to be applied",
    );
  if (typeof serviceAccount !== "string" || !isSubdomain(serviceAccount))
    throw refuse(
      `The serviceAccount ${quote(serviceAccount)} is not valid. Give the name of one in this object's namespace`,
    );
  if (!isNamespaced)
    throw refuse(
      `A serviceAccount is one of the owner's namespace, and ${owner.kind} is cluster-scoped. Leave the option out`,
    );
  return { serviceAccount, isConfined: false };
}
