// One process under `keelson check`. It is started hundreds of times, so it imports nothing that a bundle has too.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire, SourceMap, type SourceMapping } from "node:module";
import { dirname, resolve } from "node:path";
import { Script } from "node:vm";
import type { serve } from "./serve.ts";

/** Node maps the stacks only of the modules that it has loaded itself. */
function mapStacksOf(bundle: string): void {
  let map: SourceMap | undefined;
  const placeOf = (frame: NodeJS.CallSite): string => {
    if (frame.getFileName() !== bundle) return `${frame.getFileName()}:${frame.getLineNumber()}:0`;
    map ??= new SourceMap(
      JSON.parse(readFileSync(`${bundle}.map`, "utf8")) as SourceMap["payload"],
    );
    const { originalSource = "", originalLine = 0 } = map.findEntry(
      (frame.getLineNumber() ?? 1) - 1,
      (frame.getColumnNumber() ?? 1) - 1,
    ) as Partial<SourceMapping>;
    return `${resolve(dirname(bundle), originalSource)}:${originalLine + 1}:0`;
  };
  Error.prepareStackTrace = (error, frames) =>
    [String(error), ...frames.map((frame) => `    at ${placeOf(frame)}`)].join("\n");
}

/** A bundle is compiled once. The first life keeps the code of all that it has run, for the others. */
function serveBundle(file: string, bundle: string): void {
  const cache = `${bundle}.cache`;
  const script = new Script(`(function (require, module) {${readFileSync(bundle, "utf8")}\n})`, {
    filename: bundle,
    ...(existsSync(cache) && { cachedData: readFileSync(cache) }),
  });
  const module = {} as { exports: { serve: typeof serve; load: () => Promise<object> } };
  mapStacksOf(bundle);
  (script.runInThisContext() as (...given: unknown[]) => void)(
    createRequire(import.meta.url),
    module,
  );
  const keepCode = (): void => {
    writeFileSync(`${cache}.new`, script.createCachedData());
    renameSync(`${cache}.new`, cache);
  };
  module.exports.serve(file, { load: module.exports.load, keepCode });
}

const [file = "", bundle] = process.argv.slice(2);
// The user's own frame can lie far below the one that has thrown.
Error.stackTraceLimit = 50;
if (bundle !== undefined) serveBundle(file, bundle);
else {
  const [{ serve }, { loadModule }] = await Promise.all([
    import("./serve.ts"),
    import("../load-operator.ts"),
  ]);
  process.setSourceMapsEnabled(true);
  serve(file, { load: () => loadModule(file), keepCode() {} });
}
