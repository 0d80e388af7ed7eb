// The API server accepts any rule in a webhook configuration, also one that no request can match.
import { isResource, scalePathOf } from "../../crd/index.ts";
import * as builtIn from "../../kinds/index.ts";
import { resourceName, type Kind } from "../../resource/index.ts";
import type { AdmissionOperation } from "./options.ts";

/** The one operation that each subresource has. A GET, as of `log`, is never admitted. */
const operationOf: Readonly<Record<string, AdmissionOperation>> = {
  status: "UPDATE",
  scale: "UPDATE",
  resize: "UPDATE",
  ephemeralcontainers: "UPDATE",
  finalize: "UPDATE",
  approval: "UPDATE",
  eviction: "CREATE",
  binding: "CREATE",
  token: "CREATE",
  exec: "CONNECT",
  attach: "CONNECT",
  portforward: "CONNECT",
  proxy: "CONNECT",
};

/** Besides `status` and `scale`. */
const builtInSubresources: Readonly<Record<string, string>> = {
  pods: "attach binding ephemeralcontainers eviction exec portforward proxy resize",
  nodes: "proxy",
  services: "proxy",
  serviceaccounts: "token",
  namespaces: "finalize",
  "certificatesigningrequests.certificates.k8s.io": "approval",
};

/** For these the server sends the object itself, and so has labels to match. */
const withWholeObject = ["status", "resize", "ephemeralcontainers", "finalize", "approval"];

export function isBuiltIn(kind: Kind): boolean {
  return Object.values(builtIn).some((each) => resourceName(each) === resourceName(kind));
}

interface RuleTarget {
  readonly role: "validator" | "mutator";
  readonly subresource: string | undefined;
  readonly operations: readonly AdmissionOperation[] | undefined;
  readonly hasLabels: boolean;
}

/** The operations of the webhook's rule. Throws if the server would never call it. */
export function operationsFor(kind: Kind, target: RuleTarget): AdmissionOperation[] {
  const { role, subresource, hasLabels } = target;
  const isPodMutator = role === "mutator" && resourceName(kind) === "pods";
  const allowed = ["CREATE", "UPDATE", ...(role === "mutator" ? [] : ["DELETE", "CONNECT"])];
  const only = subresource === undefined ? undefined : operationOf[subresource];
  const fallback = isPodMutator && subresource === undefined ? ["CREATE"] : ["CREATE", "UPDATE"];
  const operations = (target.operations ?? (only ? [only] : fallback)) as AdmissionOperation[];
  const neverCalled = (why: string): TypeError =>
    new TypeError(`This ${role} of ${kind.kind} would never be called, as ${why}`);

  if (
    !Array.isArray(operations) ||
    operations.length === 0 ||
    operations.some((each) => !allowed.includes(each))
  )
    throw new TypeError(`The operations of a ${role} must be a list of: ${allowed.join(", ")}`);
  if (kind.apiVersion.startsWith("admissionregistration.k8s.io/"))
    throw neverCalled("the API server exempts that kind from admission webhooks");
  if (subresource === undefined) {
    if (operations.every((each) => each === "CONNECT"))
      throw neverCalled("only a subresource, such as exec, has the operation CONNECT");
    return [...operations];
  }
  const known = subresourcesOf(kind);
  if (known?.includes(subresource) === false)
    throw neverCalled(
      `it has no subresource ${subresource} that is admitted. It has: ${known.join(", ")}`,
    );
  if (only !== undefined && !operations.includes(only))
    throw neverCalled(`the only operation of ${subresource} is ${only}. Leave out operations`);
  if (hasLabels && !withWholeObject.includes(subresource))
    throw neverCalled(
      `a request for ${subresource} has no labels to match. ` +
        (subresource === "scale" && role === "validator"
          ? "Leave out subresource: a validator of the object is called for scale too"
          : "Leave out labels, and read the object in the handler"),
    );
  return [...operations];
}

/** `undefined` for a kind that an aggregated API may serve, with any subresource. */
function subresourcesOf(kind: Kind): string[] | undefined {
  if (!isResource(kind) && !isBuiltIn(kind)) return undefined;
  return [
    "status",
    ...(scalePathOf(kind) === "none" ? [] : ["scale"]),
    ...(builtInSubresources[resourceName(kind)]?.split(" ") ?? []),
  ];
}
