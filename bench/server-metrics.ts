import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Setting } from "./setting.js";

/** The sum of the API server's own series that the pattern matches, which is the same for every contender. */
async function sumOf({ kubectl, kubeconfig }: Setting, series: string): Promise<number> {
  const args = ["--kubeconfig", kubeconfig, "get", "--raw", "/metrics"];
  const { stdout } = await promisify(execFile)(kubectl, args, { maxBuffer: 2 ** 28 });
  const lines = stdout.matchAll(new RegExp(String.raw`^${series} (\S+)$`, "gm"));
  return [...lines].reduce((sum, [, value]) => sum + Number(value), 0);
}

export function countWrites(
  setting: Setting,
  resources = "configmaps|events|widgets",
): Promise<number> {
  const labels = `.*resource="(?:${resources})".*verb="(?:APPLY|PATCH|POST|PUT)".*`;
  return sumOf(setting, String.raw`apiserver_request_total\{${labels}`);
}

/** Since the API server began. The difference of two readings includes the cost of one. */
export async function serverCpuMs(setting: Setting): Promise<number> {
  return 1_000 * (await sumOf(setting, "process_cpu_seconds_total"));
}
