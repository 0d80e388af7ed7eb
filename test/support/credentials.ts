import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ownWorld } from "./own-plane.ts";

/** A world whose server accepts the client certificates `one` and `two`. */
export async function worldWithClientCa() {
  const pki = mkdtempSync(join(tmpdir(), "keelson-test-"));
  const pem = (name) => readFileSync(join(pki, name), "utf8");
  function issue(name, ...more) {
    const key = [
      "-newkey",
      "ec",
      "-pkeyopt",
      "ec_paramgen_curve:P-256",
      "-nodes",
      "-keyout",
      `${name}.key`,
    ];
    execFileSync(
      "openssl",
      ["req", "-x509", ...key, "-out", `${name}.crt`, "-subj", `/CN=${name}`, ...more],
      { cwd: pki, stdio: "pipe" },
    );
  }

  issue("ca");
  for (const name of ["one", "two"]) issue(name, "-CA", "ca.crt", "-CAkey", "ca.key");
  const w = await ownWorld({ apiServerFlags: [`--client-ca-file=${pki}/ca.crt`] });
  w.defer(() => rmSync(pki, { recursive: true }));
  return { ...w, pem, pki, issue };
}

/** A plugin that prints the status in a file, and notes each of its runs. */
export function plugin(w, name, status) {
  const set = (next) =>
    w.file(
      `${name}.json`,
      JSON.stringify({
        apiVersion: "client.authentication.k8s.io/v1",
        kind: "ExecCredential",
        status: next,
      }),
    );
  const log = w.file(`${name}.log`, "");
  w.file(`${name}.sh`, '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$LOG"\ncat "$1"\n', 0o700);
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    interactiveMode: "Never",
    provideClusterInfo: true,
    command: `./${name}.sh`,
    args: [set(status)],
    env: [{ name: "LOG", value: log }],
  };
  return { exec, set, runs: () => readFileSync(log, "utf8").split("\n").slice(0, -1) };
}
