function webhookVariables(type: "VALIDATING" | "CONVERSION", port: number): Record<string, string> {
  const word = type.toLowerCase();
  const defaults = {
    SERVICE_NAME: `shell-operator-${word}-svc`,
    LISTEN_PORT: String(port),
    LISTEN_ADDRESS: "0.0.0.0",
    CLIENT_CA: "",
    SERVER_CERT: `/${word}-certs/tls.crt`,
    SERVER_KEY: `/${word}-certs/tls.key`,
    CA: `/${word}-certs/ca.crt`,
  };
  return Object.fromEntries(
    Object.entries(defaults).map(([name, value]) => [`${type}_WEBHOOK_${name}`, value]),
  );
}

/** shell-operator's variables, and then Keelson's, with their defaults. */
export const hookVariables: Readonly<Record<string, string>> = {
  SHELL_OPERATOR_HOOKS_DIR: "hooks",
  SHELL_OPERATOR_TMP_DIR: "",
  SHELL_OPERATOR_LISTEN_ADDRESS: "0.0.0.0",
  SHELL_OPERATOR_LISTEN_PORT: "9115",
  SHELL_OPERATOR_PROMETHEUS_METRICS_PREFIX: "shell_operator_",
  SHELL_OPERATOR_NAMESPACE: "",
  KUBE_CONFIG: "",
  KUBE_CONTEXT: "",
  KUBE_CLIENT_QPS: "",
  KUBE_CLIENT_BURST: "10",
  OBJECT_PATCHER_KUBE_CLIENT_QPS: "",
  OBJECT_PATCHER_KUBE_CLIENT_BURST: "10",
  OBJECT_PATCHER_KUBE_CLIENT_TIMEOUT: "10s",
  VALIDATING_WEBHOOK_CONFIGURATION_NAME: "shell-operator-hooks",
  ...webhookVariables("VALIDATING", 9680),
  ...webhookVariables("CONVERSION", 9681),
  LOG_LEVEL: "info",
  LOG_PROXY_HOOK_JSON: "false",
  KEELSON_LEADER_ELECT: "false",
  KEELSON_LEASE_NAME: "shell-operator",
  KEELSON_HOOK_TIMEOUT: "0",
};

/** They are accepted, and have no effect. */
export const inertVariables =
  "LOG_TYPE LOG_NO_TIME KUBE_SERVER VALIDATING_WEBHOOK_FAILURE_POLICY JQ_LIBRARY_PATH DEBUG_KEEP_TMP_FILES DEBUG_UNIX_SOCKET".split(
    " ",
  );

export function flagOf(variable: string): string {
  return `--${variable
    .replace(/^(SHELL_OPERATOR|KEELSON)_/, "")
    .toLowerCase()
    .replaceAll("_", "-")}`;
}
