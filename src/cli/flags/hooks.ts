import { Option, type Command } from "commander";
import { flagOf, hookVariables, inertVariables } from "../../shell/index.ts";

export function addHooksOptions(command: Command): void {
  const switches = ["LOG_PROXY_HOOK_JSON", "LOG_NO_TIME", "DEBUG_KEEP_TMP_FILES"];
  const options = [...Object.keys(hookVariables), ...inertVariables].map((variable) => {
    const fallback = hookVariables[variable] ? `, default: ${hookVariables[variable]}` : "";
    const option = new Option(
      flagOf(variable) +
        (variable === "KEELSON_LEADER_ELECT"
          ? ""
          : switches.includes(variable)
            ? " [on]"
            : " <value>"),
      `env: ${variable}${fallback}`,
    );
    if (variable.endsWith("_CLIENT_CA"))
      option.argParser((path, earlier?: string) => (earlier ? `${earlier},${path}` : path));
    command.addOption(option.hideHelp(inertVariables.includes(variable)));
    return [variable, option.attributeName()] as const;
  });
  command.action(
    async (folder: string | undefined, flags: Record<string, string | true | undefined>) => {
      const given = options.map(([variable, name]) => [
        variable,
        flags[name] === undefined ? process.env[variable] : String(flags[name]),
      ]);
      await (
        await import("../commands/hooks.ts")
      ).hooks({
        ...Object.fromEntries(given),
        ...(folder && { SHELL_OPERATOR_HOOKS_DIR: folder }),
      });
    },
  );
}
