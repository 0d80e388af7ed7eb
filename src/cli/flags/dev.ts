import { InvalidArgumentError, type Command } from "commander";
import { withLogAndPorts } from "./run.ts";

export function withDevFlags(command: Command): Command {
  // As with Node, an address needs `=`. Otherwise `--inspect operator.ts` would take the file for one.
  const parseOptions = command.parseOptions.bind(command);
  command.parseOptions = (words) =>
    parseOptions(words.map((word) => (word === "--inspect" ? "--inspect=9229" : word)));
  command
    .option(
      "--samples <path>",
      "a YAML file, or a folder of them, to apply (default: samples, beside the operator)",
    )
    .option(
      "--workloads",
      "give Deployments and their like Pods, which a stand-in kubelet makes ready",
    )
    .option(
      "--clusters <count>",
      "start further control planes, as the clusters of operator.clusters",
      Number,
    )
    .option(
      "--inspect [address]",
      "let a debugger attach to the operator, at port 9229 or with --inspect=[host:]port",
      parseAddress,
    );
  const free = "any free one";
  return withLogAndPorts(command, { health: "off", metrics: "off", webhook: free, debug: free });
}

function parseAddress(text: string): string {
  const port = Number(/^(?:.+:)?(\d+)$/.exec(text)?.[1]);
  if (port === 0 || (port >= 1_024 && port <= 65_535)) return text;
  throw new InvalidArgumentError("It must be a port from 1024 to 65535, or 0, or host:port.");
}
