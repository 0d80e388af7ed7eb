import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { launch } from "./processes.ts";

/** Unpacks Debian's package into a folder, which needs no root and starts no service. */
const unpack = `set -e
scratch=$(mktemp -d); trap 'rm -rf "$scratch"' EXIT; cd "$scratch"; mkdir -p lists/partial cache "$1"
apt="apt-get -qq -o Dir::State::Lists=$scratch/lists -o Dir::Cache=$scratch/cache"
$apt update
$apt download promtool || $apt download prometheus
dpkg-deb -x ./*.deb unpacked
mv unpacked/usr/bin/promtool "$1"`;

async function findPromtool() {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "keelson", "tools");
  const find = () =>
    [...process.env.PATH.split(delimiter), cache]
      .map((folder) => join(folder, "promtool"))
      .find(existsSync);
  const installed = find() ? undefined : await launch(["sh", "-c", unpack, "sh", cache]).ended;
  if (find()) return find();
  throw new Error(`promtool is missing. Install Prometheus, which has it.\n${installed?.stderr}`);
}

export async function promtool(args, input = "") {
  return launch([await findPromtool(), ...args], { input }).ended;
}
