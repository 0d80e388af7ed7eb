import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { copyFile, readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Response } from "undici";
import { messageOf } from "../../base/index.ts";
import { parseDocuments } from "../../yaml/index.ts";
import type { Supervisor } from "../supervisor.ts";

export const kubernetesVersion = "1.34";

const bundleIndex =
  "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";
const programs = /^(etcd|etcdctl|kube-apiserver|kube-controller-manager|kubectl)(\.exe)?$/;

interface Installation {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly supervisor: Supervisor;
  readonly report: (progress: string) => void;
  readonly signal?: AbortSignal | undefined;
}

export async function installFromConda(
  folder: string,
  { conda, supervisor, report }: Installation & { conda: string },
): Promise<void> {
  const prefix = join(supervisor.folder, "environment");
  const version = `${kubernetesVersion}.*`;
  const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, "etcd"];
  report(
    `Installing etcd and Kubernetes ${kubernetesVersion} from conda-forge (once, about 200 MB)`,
  );
  const startedAt = Date.now();
  const ticker = setInterval(() => {
    report(`  still installing after ${Math.round((Date.now() - startedAt) / 1_000)} s`);
  }, 5_000);
  try {
    const options = [
      "--yes",
      "--prefix",
      prefix,
      "--override-channels",
      "--channel",
      "conda-forge",
    ];
    await supervisor.run("conda", [conda, "create", ...options, ...packages]);
  } finally {
    clearInterval(ticker);
  }
  // Go programs need nothing else of the environment, which could not be moved.
  await copyPrograms(join(prefix, "bin"), folder);
  report("Installed");
}

export async function installFromBundle(folder: string, installation: Installation): Promise<void> {
  const { env, supervisor, report } = installation;
  const index = await (
    await download(env.KEELSON_BUNDLE_INDEX || bundleIndex, installation)
  ).text();
  const { name, hash, selfLink } = chooseBundle(index);
  report(`Downloading ${name} (once)`);

  const archive = join(supervisor.folder, "bundle.tar.gz");
  const response = await download(selfLink, installation);
  const actual = createHash("sha512");
  let bytes = 0;
  const inspect = async function* (chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    for await (const chunk of chunks) {
      const tensBefore = Math.floor(bytes / 1e7);
      bytes += chunk.length;
      if (bytes > 2e9) throw new Error(`${name} is larger than the limit of 2 GB`);
      if (Math.floor(bytes / 1e7) > tensBefore) report(`  ${Math.floor(bytes / 1e6)} MB`);
      actual.update(chunk);
      yield chunk;
    }
  };
  await pipeline(inspect(response.body as AsyncIterable<Uint8Array>), createWriteStream(archive));
  if (actual.digest("hex") !== hash) {
    throw new Error(`${name} does not have the SHA-512 that the index gives, and was not used`);
  }
  await supervisor.run("tar", ["tar", "-xzf", archive, "-C", supervisor.folder]);
  await copyPrograms(join(supervisor.folder, "controller-tools"), folder);
  report("Installed");
}

/** `fetch` gives up by itself on a connection that is silent for five minutes. */
async function download(url: string, { env, signal }: Installation): Promise<Response> {
  // Node's own `fetch` knows nothing of proxies.
  const { fetch, EnvHttpProxyAgent } = await import("undici");
  const dispatcher = new EnvHttpProxyAgent({
    httpProxy: env.http_proxy ?? env.HTTP_PROXY ?? "",
    httpsProxy: env.https_proxy ?? env.HTTPS_PROXY ?? "",
    noProxy: env.no_proxy ?? env.NO_PROXY ?? "",
  });
  const response = await fetch(url, { signal, dispatcher }).catch((error: Error) => {
    throw new Error(`${url} cannot be reached: ${messageOf(error.cause ?? error)}`);
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
}

/** The newest patch release for this machine. The index is in no order. */
function chooseBundle(index: string): { name: string; hash: string; selfLink: string } {
  type Releases = Record<string, Record<string, { hash: string; selfLink: string }>>;
  const { releases = {} } = (parseDocuments(index)[0] ?? {}) as { releases?: Releases };
  const os = process.platform === "win32" ? "windows" : process.platform;
  const arch = { x64: "amd64", ppc64: "ppc64le" }[process.arch as string] ?? process.arch;
  const versions = Object.keys(releases)
    .filter((version) => version.replace(/\.\d+$/, "") === `v${kubernetesVersion}`)
    .toSorted((a, b) => b.localeCompare(a, "en", { numeric: true }));
  for (const version of versions) {
    const name = `envtest-${version}-${os}-${arch}.tar.gz`;
    const bundle = releases[version]?.[name];
    if (bundle !== undefined) return { name, ...bundle };
  }
  throw new Error(`there is no test bundle of Kubernetes ${kubernetesVersion} for ${os}-${arch}`);
}

async function copyPrograms(from: string, to: string): Promise<void> {
  for (const path of await readdir(from, { recursive: true })) {
    if (programs.test(basename(path))) await copyFile(join(from, path), join(to, basename(path)));
  }
}
