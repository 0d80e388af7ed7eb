// Follows docs/tutorial.md as a reader would, and then runs the steps of the project's Dockerfile.
// Start it in a folder where the package is installed: `node --import tsx follow.ts NEW_FOLDER`.
import assert from "node:assert/strict";
import {
  cpSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findHelm } from "../support/helm.ts";
import { launch, root } from "../support/processes.ts";

const [clone, project, tools, image] = ["clone", "my-operator", "tools", "image"].map((name) =>
  join(process.argv[2], name),
);
for (const folder of [clone, tools, image]) mkdirSync(folder, { recursive: true });
writeFileSync(
  join(clone, "package.json"),
  JSON.stringify({ scripts: { init: `${process.cwd()}/node_modules/.bin/keelson init` } }),
);
symlinkSync(await findHelm(), join(tools, "helm"));
const env = { PATH: `${tools}:${process.env.PATH}`, KUBECONFIG: "/nonexistent" };

async function shell(script, { cwd = project, mayFail = false } = {}) {
  console.log(`$ ${script.trim()}`);
  const { code, stdout, stderr } = await launch(["bash", "-eo", "pipefail", "-c", script], {
    cwd,
    env,
    input: "",
  }).ended;
  assert(mayFail || code === 0, stdout + stderr);
  return stdout + stderr;
}

async function untilPrinted(run, pattern, from = 0) {
  for (
    const deadline = Date.now() + 300_000;
    !pattern.test((run.stdout + run.stderr).slice(from));
    await sleep(100)
  ) {
    assert(Date.now() < deadline && run.child.exitCode === null, run.stdout + run.stderr);
  }
}

// The last step needs a registry and a cluster.
const [page] = readFileSync(`${root}docs/tutorial.md`, "utf8").split("## 6.");
const [first, ...blocks] = [...page.matchAll(/^```(\w+)\n(.*?)^```/gms)].map(
  ([, language, text]) => ({ language, text }),
);
const startedAt = Date.now();
assert(first.text.endsWith("npm run dev\n"));
await shell(first.text.replace("npm run dev\n", ""), { cwd: clone });
const { dev: command } = JSON.parse(readFileSync(join(project, "package.json"), "utf8")).scripts;
const dev = launch(`node_modules/.bin/${command}`.split(" "), { cwd: project, env });
try {
  const aRun = /default\/hello {2}success/;
  await untilPrinted(dev, aRun);
  const [, kubectl] = /alias kubectl='(.*)'/.exec(dev.stdout);
  writeFileSync(join(tools, "kubectl"), `#!/bin/sh\nexec ${kubectl} --cache-dir ${tools} "$@"`, {
    mode: 0o755,
  });

  for (const [index, { language, text }] of blocks.entries()) {
    const expected =
      blocks[index + 1]?.language === "text" ? blocks[index + 1].text.trim() : undefined;
    if (language === "sh") {
      const output = await shell(text, { mayFail: text.includes("kubectl apply") });
      assert(output.includes(expected ?? ""), output);
    } else if (language === "ts") {
      const file = join(project, "operator.ts");
      const from = dev.stdout.length;
      const place = text.startsWith("operator.controller")
        ? /^operator\.controller.*?^\}\);\n/ms
        : /(?=export default)/;
      writeFileSync(
        file,
        readFileSync(file, "utf8").replace(place, () => text),
      );
      await untilPrinted(dev, /reloading[^]*default\/hello {2}success/, from);
    }
  }
  console.log(`The tutorial took ${Math.round((Date.now() - startedAt) / 1_000)} s`);

  const dockerfile = readFileSync(join(project, "Dockerfile"), "utf8");
  for (const ignored of readFileSync(join(project, ".dockerignore"), "utf8").trim().split("\n")) {
    if (ignored !== "node_modules")
      rmSync(join(project, ignored), { recursive: true, force: true });
  }
  for (const [, instruction, words] of dockerfile.matchAll(/^(COPY|RUN) (?!--from)(.*)/gm)) {
    const [from, to] = words.split(" ");
    const copy =
      from === "."
        ? `tar c --exclude=./node_modules . | tar x -C ${image}`
        : `cp -r ${from} ${join(image, to)}`;
    await shell(instruction === "RUN" ? words : copy, {
      cwd: instruction === "RUN" ? image : project,
    });
  }
  const [, built, target] = /^COPY --from=build \/app(\S+) (\S+)/m.exec(dockerfile);
  const [, main] = JSON.parse(/^ENTRYPOINT (.*)/m.exec(dockerfile)[1]);
  cpSync(image + built, tools + target, { recursive: true });
  rmSync(image, { recursive: true });
  assert(statSync(tools + main).size < 4e6);
  const kubeconfig = /--kubeconfig "(.*)"/.exec(kubectl)[1];
  const flags = `--kubeconfig ${kubeconfig} --health-port off --metrics-port off --webhook-port 0`;
  const run = launch([process.execPath, tools + main, ...flags.split(" ")], { cwd: "/", env });
  await untilPrinted(run, /has started/).finally(() => run.child.kill("SIGTERM"));
  assert.equal((await run.ended).code, 0);
} finally {
  dev.child.kill("SIGINT");
  await dev.ended;
}
