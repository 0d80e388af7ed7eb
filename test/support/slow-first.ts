import { BaseSequencer } from "vitest/node";

/** These mostly wait, for a Lease to expire or for the server. One that started last would run alone. */
const slow = [
  "checker/external",
  "checker/dns",
  "operator/chaos",
  "deploy/chart",
  "sharding/sharding",
  "election/election",
  "webhook/api-life",
  "shell/hooks",
  "webhook/conversion",
];

export class SlowFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => {
      const index = slow.findIndex((name) => moduleId.endsWith(`/${name}.test.ts`));
      return index < 0 ? slow.length : index;
    };
    // A worker is kept only from one file to the next of the same project.
    const order = ["wire", "wire-node-agent", "unit"];
    const projectRank = ({ project }) => order.indexOf(project.name);
    return (await super.sort(files)).toSorted(
      (a, b) => projectRank(a) - projectRank(b) || rank(a) - rank(b),
    );
  }
}
