import { readFileSync } from "node:fs";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { parse } from "yaml";
import { readableLines } from "../../../src/shell/binding-context.ts";
import { largeSource } from "../../support/large-source.ts";
import { cli } from "../../support/processes.ts";
import { eventually, test } from "../../support/world.ts";

const watch = (w, args, options) => w.launch([...cli, "watch", ...args], options);
const bindings = (ns) => `configVersion: v1
onStartup: 1
kubernetes:
- name: colors
  kind: ConfigMap
  namespace: { nameSelector: { matchNames: [${ns}] } }
  labelSelector:
    matchExpressions: [{ key: skip, operator: DoesNotExist }]
  fieldSelector:
    matchExpressions: [{ field: metadata.name, operator: NotEquals, value: other }]
  jqFilter: .data.color
  keepFullObjectsInMemory: false
  executeHookOnEvent: [Modified]
  includeSnapshotsFrom: [others]
  queue: slow
- name: others
  kind: cm
  nameSelector: { matchNames: [other] }
  namespace: { labelSelector: { matchLabels: { kubernetes.io/metadata.name: ${ns} } } }
  jqFilter: .metadata.name
  keepFullObjectsInMemory: no
  executeHookOnSynchronization: false
  group: rest
`;

test.concurrent(
  "piped, it prints binding contexts, and a closed pipe ends it quietly",
  async ({ w }) => {
    const labels = { app: "web" };
    await w.map("a", { color: "red" }, { labels });
    await w.map("unselected");
    const run = watch(w, ["cm", "-l", "app=web", "--jq", ".data.color"]);
    await eventually(() => expect(run.json()).toHaveLength(1));
    await w.map("a", { color: "red", other: "1" }, { labels });
    await w.map("a", { color: "blue" }, { labels });
    await eventually(() =>
      expect(run.json()).toEqual([
        {
          binding: "kubernetes",
          type: "Synchronization",
          objects: [
            { object: expect.objectContaining({ kind: "ConfigMap" }), filterResult: "red" },
          ],
        },
        {
          binding: "kubernetes",
          type: "Event",
          watchEvent: "Modified",
          object: expect.objectContaining({ data: { color: "blue" } }),
          filterResult: "blue",
        },
      ]),
    );
    run.child.stdout.destroy();
    await w.admin.delete(ConfigMap, w.key("a"));
    expect(await run.ended).toMatchObject({ code: 0, stderr: "" });
  },
);

test.concurrent(
  "as text it shows old and new values; --once and kubectl's flags work",
  async ({ w }) => {
    await w.map(w.ns, { color: "red" });
    const flags = [
      "-A",
      "--field-selector",
      `metadata.name=${w.ns}`,
      "--kubeconfig",
      w.plane.kubeconfig,
      "--context",
      "keelson",
    ];
    const { code, stdout } = await watch(
      w,
      ["ConfigMaps", ...flags, "--jq", ".data.color", "-o", "text", "--once"],
      { env: { KUBECONFIG: "/nonexistent" } },
    ).ended;
    expect([code, stdout.replace(/^\S+ +/gm, "")]).toEqual([
      0,
      `snapshot  1 object\npresent   ${w.ns}/${w.ns}  "red"\n`,
    ]);
    const update = {
      type: "modified",
      previous: 1,
      item: { ref: { name: "a\u001b[2J" }, value: 2 },
    };
    expect(readableLines({ binding: { options: { jq: "." } }, update }, {})).toMatch(
      / modified {2}a\ufffd\[2J {2}1 -> 2\n$/,
    );
  },
);

test.concurrent(
  "a file's bindings: selectors, events, snapshots and groups, with one warning for the rest",
  async ({ w }) => {
    for (const name of ["a", "other"]) await w.map(name, { color: "red" });
    const run = watch(w, ["-f", "-"], { input: bindings(w.ns) });
    await eventually(() => expect(run.json()).toHaveLength(1));
    await w.map("added");
    await w.map("a", { color: "blue" });
    await eventually(() => expect(run.json()).toHaveLength(2));
    await w.admin.delete(ConfigMap, w.key("other"));
    const snapshots = { others: [{ filterResult: "other" }] };
    await eventually(() =>
      expect(run.json()).toEqual([
        {
          binding: "colors",
          type: "Synchronization",
          objects: [{ filterResult: "red" }],
          snapshots,
        },
        {
          binding: "colors",
          type: "Event",
          watchEvent: "Modified",
          filterResult: "blue",
          snapshots,
        },
        { binding: "others", type: "Group", groupName: "rest", snapshots: { others: [] } },
      ]),
    );
    run.child.kill("SIGINT");
    expect(await run.ended).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^[^\n]*ignored: onStartup, queue[^\n]*\n$/),
    });
  },
);

test.concurrent("files as people save them give the same result", async ({ w }) => {
  await w.map("a", { color: "rød" });
  const text = bindings(w.ns);
  const forms = [
    text,
    Buffer.from(`\ufeff---\n${text}---\n`.replaceAll("\n", "\r\n"), "utf16le"),
    `\ufeff${JSON.stringify(parse(text), undefined, "\t")}`,
  ];
  const outputs = new Set();
  for (const form of forms)
    outputs.add((await watch(w, ["--once", "-f", w.file("bindings", form)]).ended).stdout);
  expect([...outputs]).toEqual([expect.stringContaining("rød")]);
});

test.concurrent(
  "a mistake gets its file, line and field, and the right exit code",
  async ({ w }) => {
    for (const [before, after, problem] of [
      [
        "jqFilter: .data.color",
        "jqfilter: .data.color",
        /b:11: kubernetes\[0\]\.jqfilter is not a known field/,
      ],
      [".data.color", ".data | | .color", /b:11: kubernetes\[0\]\.jqFilter .*column 9/],
      ["[Modified]", "[Changed]", /b:13: kubernetes\[0\]\.executeHookOnEvent\[0\] must be Added/],
      ["[others]", "[nobody]", /b:14: .*includeSnapshotsFrom\[0\] must be the name/],
      ["kind: cm", "kind: nonesuch", /b:16: kubernetes\[1\] cannot be watched.*no kind named/],
    ]) {
      const { code, stderr } = await watch(w, [
        "-f",
        w.file("b", bindings(w.ns).replace(before, after)),
      ]).ended;
      expect([code, stderr]).toEqual([1, expect.stringMatching(problem)]);
      expect(stderr).not.toMatch(/\n +at /);
    }
    for (const args of [[], ["cm", "-l", "a in"], ["cm", "--nonesuch"]])
      expect((await watch(w, args).ended).code).toBe(2);
  },
);

test.concurrent.for([false, true])(
  "an unchanged hook runs for each update in order (allowFailure %s)",
  async (allowFailure, { w }) => {
    const config = JSON.stringify({
      configVersion: "v1",
      kubernetes: [
        { kind: "ConfigMap", allowFailure, namespace: { nameSelector: { matchNames: [w.ns] } } },
      ],
    });
    const log = w.file("log", "");
    const text = `#!/bin/sh\nif [ "$1" = --config ]; then echo '${config}'; exit; fi\n{ cat "$BINDING_CONTEXT_PATH"; echo; } >> ${log}\ntest "$(wc -l < ${log})" -gt 1\n`;
    const hook = w.file("a hook; $(false).sh", text, 0o700);
    watch(w, ["-f", "-", "--exec", hook], {
      input: (await w.launch([hook, "--config"]).ended).stdout,
    });
    const runs = () =>
      readFileSync(log, "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
        .map(([{ type, object }]) => object?.metadata.name ?? type);
    await eventually(runs);
    for (const name of "ab") await w.map(name);
    await eventually(() =>
      expect(runs()).toEqual([
        "Synchronization",
        ...(allowFailure ? [] : ["Synchronization"]),
        "a",
        "b",
      ]),
    );
  },
);

test.concurrent("a program that cannot be run ends the watch, and is named", async ({ w }) => {
  const hook = w.file("hook.sh", "#!/bin/sh\n");
  const { code, stderr } = await watch(w, ["cm", "--exec", hook]).ended;
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/hook\.sh.*EACCES.*one executable file/),
  ]);
});

test("a reader that stalls under 260 changes of 1 MB costs a bounded heap, and then gets the newest state", async ({
  w,
}) => {
  const binding = (name) => ({
    name,
    kind: "ConfigMap",
    namespace: { nameSelector: { matchNames: [w.ns] } },
  });
  const file = w.file(
    "bindings",
    JSON.stringify({ configVersion: "v1", kubernetes: [binding("a"), binding("b")] }),
  );
  const source = await largeSource(w);
  const env = { KUBECONFIG: source.kubeconfig, NODE_OPTIONS: "--max-old-space-size=220" };
  const run = watch(w, ["-f", file], { env });
  await eventually(() => expect(run.json()).toHaveLength(2));
  run.child.stdout.pause();
  for (let index = 0; index < 260; index++)
    await source.put("large", String(index).padEnd(1_000_000, "x"));
  await source.put("large", "the last one");
  let sawLast = false;
  run.child.stdout
    .removeAllListeners("data")
    .on("data", (text) => (sawLast ||= text.includes("the last one")))
    .resume();
  await eventually(() =>
    expect([sawLast, run.child.exitCode, run.stderr.includes("heap")]).toEqual([true, null, false]),
  );
});
