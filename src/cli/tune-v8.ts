// The first thing that the `main.js` of `keelson build` does. Importing Keelson never does it.

/** V8's internal flags may be gone in a later Node, and an unknown flag stops the process. */
const measuredOn = "24.";

const settings = [
  // Node lets the young generation grow to 190 MiB, and little of what a run allocates outlives it.
  "--max-semi-space-size=4",
  // Otherwise the heap may grow to four times what is in use before V8 collects it.
  "--heap-growing-percent=30",
  // While a cache fills, V8 sees objects survive. It would then put their like in the old
  // generation for good, and with them all that each run leaves behind.
  "--no-allocation-site-pretenuring",
  // Most of an operator's code is warm and little is hot, so optimising early costs more than it saves.
  "--invocation-count-for-turbofan=30000",
];

/** The rest of a container's memory is for Node itself, for buffers and for compiled code. */
const heapShare = 0.75;

type Process = Pick<NodeJS.Process, "argv" | "env" | "execArgv" | "execPath" | "platform"> & {
  readonly versions: { readonly node: string };
  readonly constrainedMemory: () => number;
  readonly connected?: boolean;
  readonly execve?: (file: string, args: string[], env: NodeJS.ProcessEnv) => void;
};

/** V8 takes these settings only at its start, so the process replaces itself, under the same ID. */
export function tuneV8(process: Process): void {
  const { argv, env, execArgv, execPath } = process;
  const given = [...(env.NODE_OPTIONS ?? "").split(/[\s"]+/), ...execArgv].map(nameOf);
  // A debugger or a parent's IPC channel would be cut off, and the permission model forbids it.
  const mustStay = process.connected || given.some((name) => /^(inspect|permission)/.test(name));
  const isOff = /^(false|0)$/i.test(env.KEELSON_TUNE_V8 ?? "");
  const isKnown = process.versions.node.startsWith(measuredOn) && process.platform !== "win32";
  if (mustStay || isOff || !isKnown) return;

  // V8 refuses to start with a size for the whole heap and one for each generation.
  if (given.includes("max-heap-size")) given.push("max-semi-space-size", "max-old-space-size");
  const missing = [...settings, ...heapLimit(process.constrainedMemory())].filter(
    (flag) => !given.some((name) => name.startsWith(nameOf(flag))),
  );
  if (missing.length > 0)
    process.execve?.(execPath, [execPath, ...missing, ...execArgv, ...argv.slice(1)], env);
}

/** Node itself would allow half of the limit. Without a limit it reports 0, or 2^64. */
function heapLimit(limitBytes: number): string[] {
  if (limitBytes <= 0 || limitBytes > Number.MAX_SAFE_INTEGER) return [];
  return [`--max-old-space-size=${Math.floor((limitBytes * heapShare) / 2 ** 20)}`];
}

function nameOf(flag: string): string {
  return flag.replaceAll("_", "-").replace(/^--(no-)?|=.*/g, "");
}
