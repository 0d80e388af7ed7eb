import { accessSync, constants, statSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { messageOf, unlessAborted } from "../../base/index.ts";
import { Supervisor } from "../supervisor.ts";
import { installFromBundle, installFromConda, kubernetesVersion } from "./install.ts";

export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
  readonly controllerManager: string | undefined;
  readonly kubectl: string | undefined;
}

interface BinarySearch {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly needsControllerManager: boolean;
  readonly report: (progress: string) => void;
  readonly signal?: AbortSignal | undefined;
}

/** From `KUBEBUILDER_ASSETS`, the PATH or the user's cache, which is filled if need be. */
export async function findBinaries(search: BinarySearch): Promise<Binaries> {
  const { env, needsControllerManager } = search;
  const path = (env.PATH ?? "").split(delimiter).filter((folder) => folder !== "");
  const lookIn = (folders: string[]): Binaries | undefined => {
    const etcd = which("etcd", folders);
    const apiServer = which("kube-apiserver", folders);
    const controllerManager = which("kube-controller-manager", [...folders, ...path]);
    if (!etcd || !apiServer || (needsControllerManager && !controllerManager)) return undefined;
    return { etcd, apiServer, controllerManager, kubectl: which("kubectl", [...folders, ...path]) };
  };
  const assets = env.KUBEBUILDER_ASSETS;
  if (assets && !(which("etcd", [assets]) && which("kube-apiserver", [assets]))) {
    throw new Error(
      `KUBEBUILDER_ASSETS is ${assets}, which lacks etcd or kube-apiserver. Fix or unset it`,
    );
  }
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "keelson");
  const fromConda = join(cache, `conda-${kubernetesVersion}`);
  const fromBundle = join(cache, `bundle-${kubernetesVersion}`);
  const find = (): Binaries | undefined =>
    [assets ? [assets] : [], path, [fromConda], [fromBundle]].map(lookIn).find(Boolean);

  const present = find();
  if (present !== undefined) return present;

  const conda = ["micromamba", "mamba", "conda"].map((name) => which(name, path)).find(Boolean);
  if (conda === undefined && needsControllerManager) {
    throw new Error(
      "kube-controller-manager is not installed, and the Kubernetes test bundles lack it. " +
        "Put it, or micromamba (which Keelson then uses to get it), on the PATH",
    );
  }
  const fill = (filling: Promise<void>): Promise<void> =>
    unlessAborted(filling, search.signal).then(() => search.signal?.throwIfAborted());
  const useBundle = (): Promise<void> =>
    install(fromBundle, (folder, supervisor) =>
      fill(installFromBundle(folder, { ...search, supervisor })),
    );
  if (conda === undefined) await useBundle();
  else {
    await install(fromConda, (folder, supervisor) =>
      fill(installFromConda(folder, { ...search, conda, supervisor })),
    ).catch((error: unknown) => {
      // conda-forge has no build for some platforms.
      if (needsControllerManager || search.signal?.aborted) throw error;
      search.report(`${messageOf(error)}\nTrying the Kubernetes test bundles instead`);
      return useBundle();
    });
  }
  const installed = find();
  if (installed !== undefined) return installed;
  throw new Error(`The install in ${cache} lacks a program. Delete that folder and try again`);
}

/** Fills a scratch folder and renames it, so that nobody ever finds half an install. */
async function install(
  target: string,
  fill: (folder: string, supervisor: Supervisor) => Promise<void>,
): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  const supervisor = await Supervisor.start(dirname(target));
  try {
    const folder = join(supervisor.folder, "bin");
    await mkdir(folder);
    await fill(folder, supervisor);
    await rename(folder, target).catch((error: unknown) => {
      const hasLostRace = which("etcd", [target]) !== undefined;
      if (!hasLostRace) throw error;
    });
  } catch (cause) {
    const remedy = "To use binaries of your own, set KUBEBUILDER_ASSETS to their folder";
    throw new Error(`Cannot install etcd and kube-apiserver: ${messageOf(cause)}\n${remedy}`, {
      cause,
    });
  } finally {
    await supervisor.stop();
  }
}

function which(program: string, folders: readonly string[]): string | undefined {
  const file = process.platform === "win32" ? `${program}.exe` : program;
  return folders.map((folder) => join(folder, file)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
