import { SelfSubjectReview } from "keelson/kinds";
import { expect } from "vitest";
import { connectFrom } from "../../src/cluster/connect.ts";
import { poolUnderTest } from "./pool.ts";
import { launch } from "./processes.ts";

export const userOf = async (client) =>
  (await client.create(SelfSubjectReview, {})).status.userInfo;
export const nameOf = async (client) => (await userOf(client)).username.replace(/.*:/, "");

export async function from(
  w,
  env,
  { home = "/nonexistent", serviceAccountFolder = "/nonexistent", ...options } = {},
) {
  const client = await connectFrom(
    { env, home, serviceAccountFolder, Pool: poolUnderTest() },
    { logger: w.logs.logger, ...options },
  );
  w.defer(() => client.close());
  return client;
}

export async function expectSameAsKubectl(w, KUBECONFIG, name, env = {}) {
  const theirs = await launch(
    [w.plane.kubectl, "auth", "whoami", "-o", "json", "--cache-dir", w.folder],
    { env: { KUBECONFIG, ...env } },
  ).ended;
  const client = await from(w, { ...process.env, KUBECONFIG, ...env });
  expect(await userOf(client), theirs.stderr).toEqual(
    JSON.parse(theirs.stdout || "{}").status?.userInfo,
  );
  expect(await nameOf(client)).toBe(name);
  return client;
}
