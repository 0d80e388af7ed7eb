// The forms in which a Secret can hold the way to a cluster.
import {
  isFieldName,
  untrustedConfig,
  type ClusterConfig,
  type Distrust,
} from "../config/index.ts";
import { parseYamlFile, type Field } from "../yaml/index.ts";

export type SecretData = Readonly<Record<string, string | undefined>>;

/** multicluster-runtime's, Cluster API's and Flux's. */
const keys = ["kubeconfig", "value", "value.yaml"];

/** Throws an error that names the field, and never a value. */
export function configOfSecret(data: SecretData, distrust: Omit<Distrust, "shown">): ClusterConfig {
  const bytesOf = (key: string): Buffer => Buffer.from(data[key] ?? "", "base64");
  const key = keys.find((each) => data[each]);
  if (key !== undefined) return untrustedConfig(bytesOf(key), { ...distrust, shown: key });
  if (!data.server || !data.config)
    throw new Error(
      `the Secret needs a kubeconfig under ${keys.join(" or ")}, or Argo CD's server and config`,
    );
  const [config] = parseYamlFile(bytesOf("config"), "config");
  if (config === undefined) throw new Error("config is empty");
  const kubeconfig = fromArgo(config, {
    server: bytesOf("server").toString(),
    commands: distrust.commands,
  });
  return untrustedConfig(Buffer.from(JSON.stringify(kubeconfig)), {
    ...distrust,
    shown: "config, as a kubeconfig",
  });
}

function allowOnly(entry: Field, names: string): Field {
  const known = names.split(" ");
  if (!entry.names().every(isFieldName))
    entry.fail(`has a field that is not known. Known here: ${known.join(", ")}`);
  return entry.allowOnly(known);
}

function fromArgo(
  config: Field,
  { server, commands }: { server: string; commands: readonly string[] },
): object {
  allowOnly(
    config,
    "username password bearerToken tlsClientConfig execProviderConfig awsAuthConfig proxyUrl disableCompression",
  );
  const tls = allowOnly(
    config.get("tlsClientConfig"),
    "insecure serverName caData certData keyData",
  );
  if (tls.get("insecure").flag()) tls.get("insecure").fail("is not allowed. Use caData");
  const aws = config.get("awsAuthConfig");
  if (aws.isSet)
    aws.fail(
      "would use the operator's own credentials. Use bearerToken, or execProviderConfig with allowExec",
    );
  const exec = allowOnly(
    config.get("execProviderConfig"),
    "command args env apiVersion installHint",
  );
  if (exec.isSet && commands.length === 0)
    exec.fail("would run a command. Use bearerToken, or see allowExec");
  const env = exec.get("env");
  const cluster = {
    server,
    "certificate-authority-data": tls.get("caData").value,
    "tls-server-name": tls.get("serverName").value,
    "proxy-url": config.get("proxyUrl").value,
    "disable-compression": config.get("disableCompression").value,
  };
  const user = {
    token: config.get("bearerToken").value,
    username: config.get("username").value,
    password: config.get("password").value,
    "client-certificate-data": tls.get("certData").value,
    "client-key-data": tls.get("keyData").value,
    exec: exec.isSet
      ? {
          ...(exec.value as object),
          env: env.names().map((name) => ({ name, value: env.get(name).value })),
        }
      : undefined,
  };
  const name = "argo";
  return {
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
}
