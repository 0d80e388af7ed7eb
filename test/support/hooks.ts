import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { cli } from "./processes.ts";
import { eventually } from "./world.ts";

/** A folder of bash hooks. Each notes its contexts, and then runs its body. `$T` is the test's folder. */
export function hooksFolder(w) {
  const folder = join(w.folder, "hooks");
  const log = w.file("runs", "");
  const write = (name, text, mode = 0o755) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode });
  };
  const runs = () =>
    readFileSync(log, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return {
    folder,
    write,
    runs,
    inNamespace: { namespace: { nameSelector: { matchNames: [w.ns] } } },
    add(name, config, body = "") {
      const text =
        typeof config === "string" ? config : JSON.stringify({ configVersion: "v1", ...config });
      write(
        name,
        `#!/bin/bash\nif [ "$1" = --config ]; then cat <<'END'\n${text}\nEND\nexit; fi\necho "{\\"hook\\":\\"${name}\\",\\"contexts\\":$(<"$BINDING_CONTEXT_PATH")}" >>${log}\n${body}\n`,
      );
    },
    /** Each run as `hook: context, context`. */
    lines: () =>
      runs().map(
        ({ hook, contexts }) =>
          `${hook}: ${contexts.map(({ binding, type, watchEvent, object }) => [binding, watchEvent ?? type, object?.metadata.name].filter(Boolean).join(" ")).join(", ")}`,
      ),
    start(flags = [], env = {}) {
      const run = w.launch(
        [...cli, "hooks", folder, "--listen-port", "0", "--listen-address", "127.0.0.1", ...flags],
        { env: { T: w.folder, SHELL_OPERATOR_TMP_DIR: join(w.folder, "tmp"), ...env } },
      );
      const port = () =>
        eventually(() => {
          expect(run.stdout, run.stderr).toContain("has started");
          return run.json().find(({ metrics }) => metrics).metrics;
        });
      return Object.assign(run, {
        page: async (path) =>
          (await fetch(`http://127.0.0.1:${Number(await port())}${path}`)).text(),
      });
    },
  };
}
