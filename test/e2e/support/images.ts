// Images for the node. The bases are stand-ins under the real ones' names, made from packaged programs.
import { randomUUID } from "node:crypto";
import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { launch, root } from "../../support/processes.ts";

const { E2E_SCRATCH: scratch, E2E_DEBIAN: debian, E2E_NODE: node } = process.env;

export async function run(command, options) {
  const { code, stdout, stderr } = await launch(command, options).ended;
  if (code !== 0) throw new Error(`${command.join(" ")}: ${stdout}${stderr}`);
  return stdout;
}

function buildah(command, ...args) {
  const policy = join(scratch, "policy.json");
  if (!existsSync(policy)) writeFileSync(policy, '{"default":[{"type":"insecureAcceptAnything"}]}');
  return run([
    "buildah",
    "--storage-driver",
    "overlay",
    command,
    "--signature-policy",
    policy,
    ...args,
  ]);
}

/** A `RUN` has no network, so npm installs from the cache that run.sh has filled. */
export function buildImage(name, { context, dockerfile = join(context, "Dockerfile") }) {
  const flags = ["--pull-never", "--isolation", "chroot", "--format", "docker"];
  const cache = `${process.env.E2E_NPM_CACHE}:/root/.npm:O`;
  return buildah(
    "build",
    ...flags,
    "--volume",
    cache,
    "--file",
    dockerfile,
    "--tag",
    name,
    context,
  );
}

export async function loadImage(name) {
  const archive = join(scratch, `${randomUUID()}.tar`);
  await buildah("push", name, `docker-archive:${archive}:${name}`);
  await run(["ctr", "--namespace", "k8s.io", "images", "import", archive]);
  rmSync(archive);
}

/** The last stage of the template's Dockerfile, around the folder `build` of the context. */
export async function loadBundle(name, context) {
  const text = readFileSync(`${root}template/Dockerfile`, "utf8");
  const stage = text.slice(text.lastIndexOf("FROM ")).replace("--from=build /app/build", "build");
  writeFileSync(join(context, "Dockerfile"), stage);
  await buildImage(name, { context });
  await loadImage(name);
}

/** The files of an image, and `build`, which makes it. */
function standIn() {
  const context = join(scratch, randomUUID());
  const at = (path) => {
    mkdirSync(dirname(join(context, "files", path)), { recursive: true });
    return join(context, "files", path);
  };
  const copy = (from, to) => copyFileSync(from, at(to));
  return {
    at,
    copy,
    /** With its libraries. Node finds its own beside its folder. */
    async addProgram(from, to) {
      copy(from, to);
      const { stdout } = await launch(["ldd", from]).ended;
      for (const path of stdout.match(/\/\S+(?= \()/g) ?? []) {
        const inPrefix =
          path.startsWith(node) && join(dirname(to), "../lib", path.split("/").at(-1));
        copy(path, inPrefix || path.replace(debian, ""));
      }
    },
    async addBusyBox() {
      const busybox = ["bin", "usr/bin"]
        .map((folder) => join(debian, folder, "busybox"))
        .find(existsSync);
      copy(busybox, "/bin/busybox");
      for (const name of (await run([busybox, "--list"])).split("\n"))
        if (name !== "" && name !== "busybox") symlinkSync("/bin/busybox", at(`/bin/${name}`));
      symlinkSync("/bin/busybox", at("/usr/bin/env"));
    },
    async build(name, ...lines) {
      const steps = [
        "FROM scratch",
        "COPY files /",
        "ENV PATH=/usr/local/bin:/usr/bin:/bin:/sbin",
        ...lines,
      ];
      mkdirSync(at("/tmp"), { recursive: true });
      writeFileSync(join(context, "Dockerfile"), steps.join("\n"));
      await buildImage(name, { context });
    },
  };
}

/** Installs only the packages that the stand-in has been given, so a wrong name fails as it would on Alpine. */
const apk = `#!/bin/sh
set -e
[ "$1 $2" = "add --no-cache" ]
shift 2
for package; do cp -a --remove-destination "/packages/$package/." /; done
`;

async function buildNodeBases() {
  const full = standIn();
  await full.addBusyBox();
  await full.addProgram(`${node}/bin/node`, "/usr/local/bin/node");
  cpSync(`${node}/lib/node_modules/npm`, full.at("/usr/local/lib/node_modules/npm"), {
    recursive: true,
    verbatimSymlinks: true,
  });
  symlinkSync("../lib/node_modules/npm/bin/npm-cli.js", full.at("/usr/local/bin/npm"));
  // The native modules of the build's tools need these too.
  const system = dirname(/\/\S+libc\.so\.6/.exec(await run(["ldd", `${node}/bin/node`]))[0]);
  for (const name of ["librt.so.1", "libdl.so.2", "libpthread.so.0", "libgcc_s.so.1"])
    full.copy(join(system, name), join(system, name));
  const npm = `ENV HOME=/root npm_config_offline=true npm_config_registry=${process.env.E2E_REGISTRY}`;
  await full.build("node:24-slim", npm);

  const alpine = standIn();
  const find = (name) =>
    ["bin", "usr/bin"].map((folder) => join(debian, folder, name)).find(existsSync);
  for (const name of ["bash", "curl", "jq", "sed"])
    await alpine.addProgram(find(name), `/packages/${name}/usr/bin/${name}`);
  await alpine.addProgram(find("tini"), "/packages/tini/sbin/tini");
  alpine.copy(`${process.env.E2E_KUBERNETES}/kubectl`, "/packages/kubectl/usr/bin/kubectl");
  mkdirSync(alpine.at("/packages/ca-certificates"));
  writeFileSync(alpine.at("/sbin/apk"), apk, { mode: 0o755 });
  await alpine.build("node:24-alpine", "FROM node:24-slim", "COPY files /");
}

export async function buildBases() {
  const small = standIn();
  await small.addBusyBox();
  await small.build("localhost/busybox:1");
  await small.build("localhost/pause:1", "USER 65535", 'ENTRYPOINT ["sleep", "2147483647"]');

  const distroless = standIn();
  await distroless.addProgram(`${node}/bin/node`, "/nodejs/bin/node");
  await distroless.build("gcr.io/distroless/nodejs24-debian13:nonroot", "USER 65532");
  await buildNodeBases();
}
