import { mkdirSync, mkdtempSync, readdirSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Crd } from "../../crd/index.ts";
import type { RbacObject } from "../../operator/index.ts";
import { accessOf, type ControlPlane } from "../../testing/index.ts";
import type { Description, OperatorUnderTest } from "./operator-under-test.ts";

interface ForeignProgram {
  readonly plane: ControlPlane;
  readonly crds: readonly Crd[];
  /** `{kubeconfig}` in an argument stands for the path of the kubeconfig. */
  readonly command: readonly string[];
}

const apiGroup = "rbac.authorization.k8s.io";
/** It may do anything, and the checker notes what it has done. */
const allRights = [
  {
    apiVersion: `${apiGroup}/v1`,
    kind: "ClusterRole",
    metadata: { name: "all" },
    rules: [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }],
  },
  {
    apiVersion: `${apiGroup}/v1`,
    kind: "ClusterRoleBinding",
    metadata: { name: "all" },
    roleRef: { apiGroup, kind: "ClusterRole", name: "all" },
  },
] as RbacObject[];

function describe(crds: readonly Crd[]): Description {
  return {
    // Nothing would serve a conversion webhook at the address of a deployment.
    crds: crds.map((crd) => ({ ...crd, spec: { ...crd.spec, conversion: undefined } })),
    rbac: allRights,
    hasAdmission: false,
    served: crds.map(({ spec }) => `${spec.names.kind}.${spec.group}`),
    configurationName: "",
    isForeign: true,
  };
}

/**
 * Many programs read `~/.kube/config` whatever KUBECONFIG says, and that is the user's real cluster.
 * So the program gets a home that has all of the real one but that folder.
 */
function homeWith(kubeconfig: string, parent: string): string {
  const home = mkdtempSync(join(parent, "home-"));
  for (const name of readdirSync(homedir()))
    if (name !== ".kube") symlinkSync(join(homedir(), name), join(home, name));
  mkdirSync(join(home, ".kube"));
  symlinkSync(kubeconfig, join(home, ".kube", "config"));
  return home;
}

/** One life of a program in any language. */
export function foreignOperator({ plane, crds, command }: ForeignProgram): OperatorUnderTest {
  const { supervisor } = accessOf(plane).servers;
  const name = "The program";
  let isStarted = false;
  return {
    describe: async () => describe(crds),
    async start({ kubeconfig }) {
      const env = {
        ...process.env,
        KUBECONFIG: kubeconfig,
        HOME: homeWith(kubeconfig, supervisor.folder),
        // With these a client takes itself to be in a Pod, and connects to that Pod's cluster.
        KUBERNETES_SERVICE_HOST: undefined,
        KUBERNETES_SERVICE_PORT: undefined,
      };
      const words = command.map((word) => word.replaceAll("{kubeconfig}", () => kubeconfig));
      void supervisor.spawn(name, words, { foreignEnv: env });
      isStarted = true;
    },
    async settle() {
      if (!supervisor.isRunning(name)) throw supervisor.failure(name, "has ended");
      // Whether it has a retry or a requeue ahead cannot be known, so it is taken to have one soon.
      return { failing: [], terminalKeys: [], requeuesInMs: [0] };
    },
    locateFailures: async () => [],
    async hurry() {},
    checkConversions: async () => [],
    kill: async () => (isStarted ? supervisor.kill(name) : undefined),
  };
}
