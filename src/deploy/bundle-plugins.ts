import { basename, extname } from "node:path";
import type { Plugin } from "esbuild";

/**
 * An `import` of one of Node's modules reads all its exports, and so loads the parts that Node
 * loads on demand. For `node:http` those are undici and HTTP/2, a tenth of an idle operator.
 */
export const builtinsByRequire: Plugin = {
  name: "builtins-by-require",
  setup(build) {
    build.onResolve({ filter: /^(node:)?(https?|crypto|util|fs|process)$/ }, ({ path, kind }) =>
      kind === "import-statement" ? { path, namespace: "builtin" } : undefined,
    );
    build.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
    }));
  },
};

/** An operator may import these too, and must then get the same copy as Keelson. */
const shared = new Set(["pino", "prom-client", "@opentelemetry/api"]);

/** Leaves out what `importer` requires on demand, and tells which files to build for that. */
export function dependenciesApart(importer: string): {
  plugin: Plugin;
  entryPoints: () => Record<string, string>;
} {
  const entryPoints: Record<string, string> = {};
  const plugin: Plugin = {
    name: "dependencies-apart",
    setup(build) {
      build.onResolve({ filter: /./ }, async ({ path, kind, resolveDir, ...from }) => {
        if (from.importer !== importer || shared.has(path)) return undefined;
        const found = await build.resolve(path, { kind, resolveDir });
        if (found.errors.length > 0) return found;
        const name = basename(path, extname(path));
        entryPoints[name] = found.path;
        return { path: `./${name}.cjs`, external: true };
      });
    },
  };
  return { plugin, entryPoints: () => entryPoints };
}
