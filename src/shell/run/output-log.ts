import { StringDecoder } from "node:string_decoder";
import { fitBytes, type Logger } from "../../base/index.ts";

const maxLineBytes = 10_000;
/** A JSON line is read whole up to this length. */
const maxKept = 64 * 1024;
const maxLines = 10_000;
const levels: Readonly<Record<string, "debug" | "info" | "warn" | "error">> = {
  trace: "debug",
  debug: "debug",
  warn: "warn",
  warning: "warn",
  error: "error",
  fatal: "error",
};

function objectIn(text: string): Record<string, unknown> | undefined {
  if (!text.startsWith("{") || !text.endsWith("}")) return undefined;
  try {
    return JSON.parse(text) as Record<string, unknown>;
  } catch {
    return undefined;
  }
}

/** Logs one of a hook's output streams, line by line, in bounded memory. */
export class OutputLog {
  readonly #logger: Logger;
  readonly #joinsJson: boolean;
  readonly #decoder = new StringDecoder();
  #rest = "";
  /** Lines that may be the start of a JSON object. */
  #held: string[] = [];
  #lines = 0;

  constructor(logger: Logger, { joinsJson = false } = {}) {
    this.#logger = logger;
    this.#joinsJson = joinsJson;
  }

  readonly push = (chunk: Buffer): void => {
    if (this.#lines > maxLines) return;
    const lines = this.#decoder.write(chunk).split("\n");
    lines[0] = (this.#rest + lines[0]!).slice(0, maxKept);
    this.#rest = lines.pop()!;
    for (const line of lines) this.#take(line.trim());
  };

  end(): void {
    this.#take(this.#rest.trim());
    this.#rest = "";
    for (const line of this.#held.splice(0)) this.#log(line);
  }

  #take(line: string): void {
    if (line === "") return;
    if (!this.#joinsJson || (this.#held.length === 0 && !line.startsWith("{")))
      return this.#log(line);
    this.#held.push(line);
    const joined = this.#held.join("");
    if (objectIn(joined)) this.#held = [joined];
    else if (joined.length < maxKept && this.#held.length < 1_000) return;
    for (const each of this.#held.splice(0)) this.#log(each);
  }

  #log(line: string): void {
    if (++this.#lines > maxLines) {
      if (this.#lines === maxLines + 1)
        this.#logger.warn(
          "The hook has printed 10,000 lines in this run, and the rest is left out",
        );
      return;
    }
    const { level, msg = "hook result", ...rest } = objectIn(line) ?? { msg: null };
    if (msg === null) return this.#logger.info(fitBytes(line, maxLineBytes, ""));
    const fields = Object.fromEntries(
      Object.entries(rest).map(([name, value]) => [`hook_${name}`, value]),
    );
    const method =
      typeof level === "string" && Object.hasOwn(levels, level.toLowerCase())
        ? levels[level.toLowerCase()]!
        : "info";
    this.#logger[method](
      { ...fields, proxyJsonLog: true },
      fitBytes(typeof msg === "string" ? msg : JSON.stringify(msg), maxLineBytes, ""),
    );
  }
}
