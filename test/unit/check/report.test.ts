import fc from "fast-check";
import { expect, test } from "vitest";
import { Agenda, Selection } from "../../../src/check/agenda.ts";
import { brokenInvariant, isIgnored, parseIgnore } from "../../../src/check/options.ts";
import { Findings } from "../../../src/check/report/findings.ts";
import { ignorePathOf, problemOf } from "../../../src/check/report/problem.ts";
import { UsedRights } from "../../../src/check/report/rbac.ts";
import { describeRequest } from "../../../src/testing/proxy/proxied-request.ts";
import { check } from "../../support/property.ts";

const frame = { property: "history", heading: "It went wrong", advice: "Mend it" };
const inChild = (name, ...path) => ({
  name,
  kind: "ConfigMap",
  madeBy: "operator",
  type: "value",
  path,
  text: "differs",
});
const inStatus = (field) => ({
  ...inChild("App a", "status", field),
  kind: "App",
  madeBy: "checker",
});

test("what goes wrong in one child is one finding, and so is the status that follows from it", () => {
  const findings = new Findings({ isForeign: false });
  findings.add(problemOf([inChild("a", "data", "x"), inStatus("ready")], frame), { replay: "" });
  const isNew = (...found) => findings.isNew(problemOf(found, frame));
  expect([isNew(inChild("a", "data", "y")), isNew(inStatus("ready"))]).toEqual([false, false]);
  expect([isNew(inChild("b"), inStatus("ready")), isNew(inStatus("other"))]).toEqual([true, true]);
});

test("the path that a finding offers to ignore does ignore its field", () => {
  const step = fc.oneof(fc.stringMatching(/^[a-z][a-z./-]{0,8}$/), fc.nat(3));
  return check(
    fc.property(fc.array(step, { maxLength: 4 }), (steps) => {
      const path = ["data", ...steps];
      const { history } = parseIgnore({ history: [ignorePathOf({ name: "ConfigMap a", path })] });
      expect([isIgnored(path, history), isIgnored(["spec", ...steps], history)]).toEqual([
        true,
        false,
      ]);
    }),
  );
});

test.for([
  [{ histroy: [] }, "histroy"],
  [{ history: "status.a" }, "must be a list"],
  ["status.a", "must be a list of paths, or a map"],
  [["status..a"], "is not a path"],
])("ignore refuses %j", ([given, problem]) => expect(() => parseIgnore(given)).toThrow(problem));

test("an invariant that throws or gives no boolean is an error that names it", () => {
  expect(() => brokenInvariant({ a: ([first]) => first.status.ok }, [{}])).toThrow(
    /"a" has thrown/,
  );
  expect(() => brokenInvariant({ a: async () => false }, [])).toThrow(
    /"a" must return true or false/,
  );
  expect(brokenInvariant({ a: () => true, b: () => false }, [])).toBe("b");
});

function idsRun({ only, isThorough = false, livesEach = 0 }, cases) {
  const used = { lives: 0, changes: 0, waitedMs: 0 };
  const agenda = new Agenda(new Selection(only), { used, size: 20, isThorough });
  agenda.add(cases);
  const ids = [];
  for (let next = agenda.next(); next; next = agenda.next()) {
    ids.push(next.id);
    used.lives += livesEach;
  }
  return ids;
}

test("the default check takes the likeliest cases until its work is done, and a thorough one takes all", () => {
  const cases = [3, 10, 1, 2].map((rank) => ({ id: `crash:${rank}`, rank }));
  expect(idsRun({}, cases)).toEqual(["crash:1", "crash:2", "crash:3"]);
  expect(idsRun({ livesEach: 400 }, cases)).toEqual(["crash:1", "crash:2"]);
  expect(idsRun({ livesEach: 400, isThorough: true }, cases)).toHaveLength(4);
});

test("a replay runs its own case, and the edits that lead to it", () => {
  const edits = ["history/a:add", "history/a:add-least", "history/b:drop"].map((id) => ({
    id,
    explores: true,
  }));
  const faults = ["crash:1", "crash:1/a:add/c:more", "crash:12/a:add/c:more"].map((id) => ({ id }));
  const cases = [...edits, ...faults].map((each) => ({ ...each, rank: 20 }));
  expect(idsRun({ only: "crash:1/a:add/c:more" }, cases)).toEqual([
    "history/a:add",
    "crash:1/a:add/c:more",
  ]);
  expect(idsRun({ only: "crash:1" }, cases)).toEqual(["crash:1"]);
});

test("the role has the rights that the requests need, and no others", () => {
  const rights = new UsedRights();
  const requests = [
    ["GET", "/apis"],
    ["POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"],
    ["GET", "/api/v1/pods?watch=true&sendInitialEvents=true"],
    ["DELETE", "/api/v1/namespaces/a/pods"],
    ["PATCH", "/apis/apps/v1/namespaces/a/deployments/b", "application/apply-patch+yaml"],
    ["PATCH", "/apis/apps/v1/namespaces/a/statefulsets/b", "application/merge-patch+json"],
    ["PUT", "/apis/apps/v1/namespaces/a/deployments/b/scale"],
  ];
  for (const [method, url, type] of requests)
    rights.note(describeRequest({ method, url }), { contentType: type });
  expect(
    rights
      .role("a")
      .rules.map(({ apiGroups, resources, verbs }) => [apiGroups, resources, verbs].join(" ")),
  ).toEqual([
    " pods deletecollection,list,watch",
    "apps deployments create,patch",
    "apps deployments/scale update",
    "apps statefulsets patch",
  ]);
});
