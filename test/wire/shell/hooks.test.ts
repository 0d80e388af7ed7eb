import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, Namespace } from "keelson/kinds";
import { toCrd } from "keelson";
import { expect } from "vitest";
import { hooksSettings } from "../../../src/shell/settings.ts";
import { hooksFolder } from "../../support/hooks.ts";
import { isAlive } from "../../support/processes.ts";
import { promtool } from "../../support/promtool.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, test, times } from "../../support/world.ts";

const untilGo = 'while [ ! -e "$T/go" ]; do sleep 0.05; done';
const patches = (...operations) =>
  `cat >"$KUBERNETES_PATCH_PATH" <<'END'\n${operations.map((each) => (typeof each === "string" ? each : JSON.stringify(each))).join("\n")}\nEND`;

test.concurrent(
  "hooks are found, started in order and given their own folder and private files",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    const Thing = uniqueResource();
    const thing = {
      apiVersion: Thing.apiVersion,
      kind: "Thing",
      metadata: w.key("made"),
      spec: {},
    };
    hooks.add(
      "b/z.sh",
      { onStartup: 1 },
      `echo "$PWD $(stat -c %a "$(dirname "$METRICS_PATH")") $(wc -c <"$KUBERNETES_PATCH_PATH")"\n${patches({ operation: "Create", object: toCrd(Thing) })}`,
    );
    hooks.add("a.sh", {
      onStartup: 2,
      kubernetes: [{ kind: `things.${Thing.apiVersion.split("/")[0]}`, ...hooks.inNamespace }],
    });
    hooks.add("c.sh", "onStartup: 2");
    for (const name of ["lib/x.sh", ".hidden", "notes.md"]) hooks.write(name, "#!/bin/sh\nexit 1");
    hooks.write("plain.sh", "exit 1", 0o644);
    symlinkSync("c.sh", join(hooks.folder, "d.sh"));
    const run = hooks.start();
    await eventually(() =>
      expect(hooks.lines(), run.stdout + run.stderr).toEqual([
        "b/z.sh: onStartup",
        "a.sh: onStartup",
        "c.sh: onStartup",
        "c.sh: onStartup",
        "a.sh: kubernetes Synchronization",
      ]),
    );
    await w.admin.create(Thing, thing);
    await eventually(() => expect(hooks.lines().at(-1)).toBe("a.sh: kubernetes Added made"));
    expect(run.json()).toContainEqual({
      level: "info",
      logger: "shell-operator",
      operator: "shell-operator",
      time: expect.any(String),
      hook: "b/z.sh",
      binding: "onStartup",
      event: "onStartup",
      queue: "main",
      task: "HookRun",
      output: "stdout",
      msg: `${hooks.folder}/b 700 0`,
    });
    run.child.kill("SIGTERM");
    expect([(await run.ended).code, readdirSync(join(w.folder, "tmp"))]).toEqual([0, []]);
  },
);

test.concurrent(
  "events wait for the Synchronization, are combined, and a group gets one context with its snapshots",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    const maps = { kind: "cm", ...hooks.inNamespace };
    await w.map("first", { a: "1" });
    hooks.add(
      "a.sh",
      {
        kubernetes: [
          { ...maps, name: "maps", jqFilter: ".data.a" },
          {
            ...maps,
            name: "managers",
            jqFilter: ".metadata.managedFields[0].manager",
            keepFullObjectsInMemory: false,
            executeHookOnEvent: [],
          },
        ],
      },
      untilGo,
    );
    hooks.add("g.sh", {
      kubernetes: [
        {
          ...maps,
          name: "maps",
          group: "all",
          queue: "g",
          keepFullObjectsInMemory: false,
          jqFilter: ".metadata.name",
        },
        { kind: "wdg", ...hooks.inNamespace, name: "widgets", group: "all", queue: "g" },
      ],
    });
    const run = hooks.start();
    await eventually(() => expect(hooks.lines()).toHaveLength(1));
    await w.map("second", { a: "1" });
    await w.map("first", { a: "1", other: "is filtered out" });
    await w.admin.delete(ConfigMap, w.key("second"));
    await w.map("third");
    await eventually(async () =>
      expect(await run.page("/metrics")).toMatch(
        /kube_snapshot_objects\{hook="a.sh",binding="maps",queue="main"\} 2/,
      ),
    );
    await eventually(async () =>
      expect(await run.page("/metrics")).toMatch(
        /kube_event_duration_seconds_count\{hook="a.sh",binding="maps",queue="main"\} 4/,
      ),
    );
    w.file("go", "");
    await eventually(() =>
      expect(hooks.lines()).toEqual([
        "a.sh: maps Synchronization",
        "a.sh: managers Synchronization",
        "g.sh: widgets Group",
        "a.sh: maps Added second, maps Deleted second, maps Added third",
      ]),
    );
    const [first, second, group, events] = hooks.runs().map(({ contexts }) => contexts);
    expect(Object.keys(first[0])).toEqual(["binding", "objects", "type"]);
    expect([
      first[0].objects[0].filterResult,
      first[0].objects[0].object.metadata.managedFields,
      events[2].filterResult,
    ]).toEqual(["1", undefined, null]);
    expect(second[0].objects).toEqual([{ filterResult: "admin" }, { filterResult: "admin" }]);
    expect(group).toEqual([
      {
        binding: "widgets",
        groupName: "all",
        type: "Group",
        snapshots: { maps: [{ filterResult: "first" }, { filterResult: "third" }], widgets: [] },
      },
    ]);
  },
);

test.concurrent(
  "a namespace that starts to match emits nothing for its objects, and a v0 hook gets its own contexts",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    await w.map("old");
    hooks.add("a.sh", {
      kubernetes: [
        {
          kind: "ConfigMap",
          executeHookOnSynchronization: false,
          namespace: { labelSelector: { matchLabels: { pick: w.ns } } },
        },
      ],
    });
    hooks.add(
      "v0.sh",
      JSON.stringify({
        onKubernetesEvent: [
          {
            kind: "configmap",
            event: ["add"],
            namespaceSelector: { matchNames: [w.ns], any: false },
          },
        ],
      }),
    );
    const run = hooks.start();
    await eventually(async () =>
      expect(await run.page("/metrics")).toContain(
        'hook_enable_kubernetes_bindings_success{hook="v0.sh"} 1',
      ),
    );
    await w.admin.patch(
      Namespace,
      { name: w.ns },
      { merge: { metadata: { labels: { pick: w.ns } } } },
    );
    await eventually(async () =>
      expect(await run.page("/metrics")).toMatch(/snapshot_objects\{hook="a.sh".* 1/),
    );
    await w.map("new");
    await eventually(() =>
      expect(hooks.lines().toSorted((a, b) => a.localeCompare(b))).toEqual([
        "a.sh: kubernetes Added new",
        "v0.sh: onKubernetesEvent",
      ]),
    );
    expect(hooks.runs().find(({ hook }) => hook === "v0.sh").contexts).toEqual([
      {
        binding: "onKubernetesEvent",
        resourceEvent: "add",
        resourceKind: "ConfigMap",
        resourceName: "new",
        resourceNamespace: w.ns,
      },
    ]);
  },
);

test.concurrent(
  "every patch operation works, one that fails stops no other, and a bad file makes none",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    const object = (name, data) => ({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: w.key(name),
      data,
    });
    const at = (name, kind = "cm") => ({ kind, ...w.key(name) });
    for (const name of ["kept", "replaced", "d1", "d2", "d3"]) await w.map(name, { old: "1" });
    await w.widget("a");
    hooks.add(
      "a.sh",
      { onStartup: 1 },
      patches(
        {
          operation: "Create",
          object: `apiVersion: v1\nkind: ConfigMap\nmetadata: { name: new, namespace: ${w.ns} }`,
        },
        { operation: "CreateIfNotExists", object: object("kept", { a: "1" }) },
        { operation: "CreateOrUpdate", object: object("replaced", { a: "1" }) },
        { operation: "MergePatch", ...at("new"), mergePatch: { data: { merge: "$(false)" } } },
        {
          operation: "JSONPatch",
          ...at("new"),
          jsonPatch: '[{"op":"add","path":"/data/json","value":"1"}]',
        },
        { operation: "JQPatch", ...at("new"), jqFilter: '.data.jq = "1"' },
        {
          operation: "MergePatch",
          ...at("a", "Widget"),
          subresource: "/status",
          mergePatch: { status: { note: "set" } },
        },
        { operation: "MergePatch", ...at("absent"), mergePatch: {}, ignoreMissingObject: true },
        ...["Delete", "DeleteInBackground", "DeleteNonCascading", "Delete"].map(
          (operation, index) => ({ operation, ...at(`d${index + 1}`) }),
        ),
      ),
    );
    const once = { schedule: [{ crontab: "* * * * * *", allowFailure: true }] };
    hooks.add(
      "b.sh",
      once,
      patches(
        `operation: Create\nobject: ${JSON.stringify(object("kept"))}\n---\noperation: CreateIfNotExists\nobject: ${JSON.stringify(object("later"))}`,
      ),
    );
    hooks.add(
      "c.sh",
      once,
      patches({ operation: "Create", object: object("never") }, { operation: "Patch" }),
    );
    const run = hooks.start();
    await eventually(() => expect(run.stdout).toMatch(/b.sh failed: operation 1: .*AlreadyExists/));
    await eventually(() =>
      expect(run.stdout).toContain(
        "c.sh failed: KUBERNETES_PATCH_PATH:2: operation must be one of",
      ),
    );
    await eventually(async () =>
      expect(
        Object.fromEntries(
          (await w.admin.list(ConfigMap, { namespace: w.ns })).map(({ metadata, data = {} }) => [
            metadata.name,
            data,
          ]),
        ),
      ).toEqual({
        kept: { old: "1" },
        later: {},
        new: { merge: "$(false)", json: "1", jq: "1" },
        replaced: { a: "1" },
      }),
    );
    expect([
      (await w.admin.get(Widget, w.key("a"))).status.note,
      run.stdout.includes("a.sh failed"),
    ]).toEqual(["set", false]);
  },
);

test.concurrent(
  "a failure blocks only its own queue and is retried, and both metrics pages are right",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    hooks.add(
      "fails.sh",
      { schedule: [{ crontab: "@every 1s", queue: "slow" }] },
      '[ -e "$T/failed" ] || { touch "$T/failed"; exit 1; }',
    );
    hooks.add("limited.sh", {
      settings: { executionMinInterval: "1h", executionBurst: 2 },
      schedule: [{ crontab: "@every 1s", queue: "limited" }],
    });
    hooks.add(
      "counts.sh",
      { schedule: [{ name: "tick", crontab: "* * * * * *" }] },
      `n=$(grep -c counts.sh "$T/runs")
    echo '{"level":"warn","msg":"counted","n":1}'
    echo '{"name":"runs_total","add":1} {"name":"last","action":"set","value":1,"group":"g","labels":{"n":"'$n'","hook":"x"}}' >"$METRICS_PATH"
    echo '{"name":"size","action":"observe","value":2,"buckets":[1,5]}' >>"$METRICS_PATH"`,
    );
    const run = hooks.start([], { SHELL_OPERATOR_PROMETHEUS_METRICS_PREFIX: "own_" });
    const of = (name) => hooks.runs().filter(({ hook }) => hook === name);
    await eventually(() => expect(of("fails.sh").length).toBeGreaterThan(1));
    expect([
      of("fails.sh")[1].contexts.length > 3,
      of("counts.sh").length > 2,
      of("limited.sh").length,
    ]).toEqual([true, true, 2]);
    expect(run.json()).toContainEqual(
      expect.objectContaining({ level: "warn", msg: "counted", hook_n: 1, proxyJsonLog: true }),
    );

    const own = await run.page("/metrics/hooks");
    const count = /^runs_total\{hook="counts.sh"\} (\d+)/m.exec(own)[1];
    expect([
      Number(count) > 2,
      own.match(/^last.*/gm),
      own.includes(`size_bucket{hook="counts.sh",le="5"} ${count}`),
    ]).toEqual([true, [`last{hook="counts.sh",n="${count}"} 1`], true]);
    expect(await promtool(["check", "metrics"], own)).toMatchObject({ code: 0 });
    const metrics = await run.page("/metrics");
    for (const name of 'hook_run_errors_total{hook="fails.sh",binding="schedule",queue="slow"} 1|hook_run_seconds_bucket|hook_run_user_cpu_seconds_sum|hook_run_sys_cpu_seconds_sum|hook_run_success_total|hook_run_allowed_errors_total|hook_run_max_rss_bytes|task_wait_in_queue_seconds_total|tasks_queue_length{queue="limited"}|live_ticks|kubernetes_client_watch_errors_total|tasks_queue_action_duration_seconds_count'.split(
      "|",
    ))
      expect(metrics).toContain(`\nown_${name}`);
    expect([await run.page("/healthz"), await run.page("/readyz")]).toEqual(["ok\n", "ok\n"]);
  },
);

test.concurrent(
  "endless output, a hook that never exits and a grandchild on the pipe stop no other queue",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    const each = (queue) => ({ schedule: [{ crontab: "@every 1s", queue }] });
    hooks.add(
      "endless.sh",
      each("a"),
      'sleep 1000 & echo $! >>"$T/grandchild"; yes | head -c 50000; tr "\\0" x </dev/zero >&2',
    );
    hooks.add("leaves.sh", each("b"), "sleep 3 &");
    const run = hooks.start(["--hook-timeout", "2s"], { NODE_OPTIONS: "--max-old-space-size=100" });
    await eventually(() =>
      expect(run.stdout).toContain("endless.sh failed: it was ended after 2000 ms"),
    );
    await eventually(() =>
      expect(
        isAlive(Number(readFileSync(join(w.folder, "grandchild"), "utf8").split("\n")[0])),
      ).toBe(false),
    );
    await eventually(() =>
      expect(hooks.lines().filter((line) => line.startsWith("leaves")).length).toBeGreaterThan(2),
    );
    expect([
      run.stdout.includes("10,000 lines in this run"),
      Math.max(...run.json().map(({ msg }) => msg.length)),
    ]).toEqual([true, 10_000]);
    run.child.kill("SIGTERM");
    expect((await run.ended).code).toBe(0);
  },
);

test.concurrent(
  "with --leader-elect, a standby keeps its watches and runs no hook until it leads",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    hooks.add("a.sh", { onStartup: 1, kubernetes: [{ kind: "cm", ...hooks.inNamespace }] });
    const first = hooks.start(["--leader-elect"]);
    await eventually(() => expect(hooks.lines()).toHaveLength(2));
    const second = hooks.start([], {
      KEELSON_LEADER_ELECT: "true",
      KUBECONFIG: w.proxy.kubeconfigPath,
    });
    await eventually(() =>
      expect(w.proxy.open({ verb: "watch", resource: "configmaps" })).toHaveLength(1),
    );
    await w.map("a");
    await eventually(() => expect(hooks.lines()).toHaveLength(3));
    first.child.kill("SIGTERM");
    await eventually(() =>
      expect(hooks.lines().slice(3), second.stderr).toEqual([
        "a.sh: onStartup",
        "a.sh: kubernetes Synchronization",
      ]),
    );
  },
);

test.concurrent("a wrong configuration names the hook, the line and the field", async ({ w }) => {
  const hooks = hooksFolder(w);
  for (const [config, problem] of [
    [
      "configVersion: v1\nschedule:\n- crontab: '61 * * * *'",
      /a.sh --config:3: schedule\[0\].crontab is wrong/,
    ],
    [
      "configVersion: v1\nkubernetes:\n- kind: Pod\n  jqFilter: '.['",
      /a.sh --config:4: kubernetes\[0\].jqFilter/,
    ],
    [
      "configVersion: v1\nkubernetesValidating:\n- name: a.example.com\n- name: a.example.com",
      /:4: .*name of another webhook/,
    ],
    ["configVersion: v1\nonStartUp: 1", /a.sh --config:2: onStartUp is not a known field/],
    [
      "configVersion: v1\nschedule:\n- crontab: '@daily'\n  includeSnapshotsFrom: [a]",
      /:4: .* exactly one binding/,
    ],
  ]) {
    hooks.add("a.sh", config);
    expect(await hooks.start().ended).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(problem),
    });
  }
  writeFileSync(join(hooks.folder, "a.sh"), "#!/bin/bash\r\necho\r\n");
  expect((await hooks.start().ended).stderr).toContain("Windows line endings");
  expect(await hooks.start(["--hook-timeout", "5"]).ended).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("such as 30s"),
  });
});

test.concurrent(
  "a bare yes in a patch file is text, and a binding without a Synchronization waits for the hook's others",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    const kubernetes = [
      { kind: "secret", name: "first" },
      { kind: "cm", name: "second", executeHookOnSynchronization: false },
    ].map((each) => ({ ...each, ...hooks.inNamespace, queue: "z" }));
    hooks.add(
      "a.sh",
      { kubernetes },
      `${untilGo}\n${patches(`operation: CreateIfNotExists\nobject: { kind: ConfigMap, metadata: { name: b, namespace: ${w.ns} }, data: { on: yes, y: n } }`)}`,
    );
    const run = hooks.start();
    await eventually(() => expect(hooks.lines()).toHaveLength(1));
    await w.map("a");
    await eventually(async () =>
      expect(await run.page("/metrics")).toMatch(
        /event_duration_seconds_count\{hook="a.sh",binding="second",queue="z"\} 2/,
      ),
    );
    expect(await run.page("/metrics")).toContain('tasks_queue_length{queue="z"} 0');
    w.file("go", "");
    await eventually(() => expect(hooks.lines().join()).toMatch(/second Added a.*second Added b/));
    expect((await w.admin.get(ConfigMap, w.key("b"))).data).toEqual({ on: "yes", y: "n" });
  },
);

test("a hook whose every context has a large snapshot gets all its events, in several runs", async ({
  w,
}) => {
  const hooks = hooksFolder(w);
  const binding = {
    name: "maps",
    kind: "cm",
    includeSnapshotsFrom: ["maps"],
    ...hooks.inNamespace,
  };
  const config = JSON.stringify({ configVersion: "v1", kubernetes: [binding] });
  hooks.write(
    "a.sh",
    `#!/bin/bash\n[ "$1" = --config ] && exec echo '${config}'\necho started\n${untilGo}\ngrep -o '"watchEvent":"Added"' "$BINDING_CONTEXT_PATH" | wc -l`,
  );
  const run = hooks.start();
  await eventually(() => expect(run.stdout).toContain('"msg":"started"'));
  // Together their contexts are longer than a string can be.
  await times(100, (index) => w.map(`m${index}`, { a: "x".repeat(65_536) }));
  w.file("go", "");
  const counts = () => run.json().flatMap(({ output, msg }) => (output && Number(msg)) || []);
  await eventually(() =>
    expect(
      counts().reduce((sum, count) => sum + count, 0),
      run.stderr,
    ).toBe(100),
  );
});

test.concurrent.for(["Create", "CreateOrUpdate"])(
  "%s takes an object from a binding context",
  async (operation, { w }) => {
    const hooks = hooksFolder(w);
    const target = await w.namespace();
    await w.map("a", { a: "1" });
    hooks.add(
      "a.sh",
      { kubernetes: [{ kind: "cm", ...hooks.inNamespace }] },
      `jq '.[] | (.objects[]? // .).object | .metadata.namespace = "${target}" | {operation: "${operation}", object: .}' "$BINDING_CONTEXT_PATH" >"$KUBERNETES_PATCH_PATH"`,
    );
    hooks.start();
    const copy = async () => (await w.admin.get(ConfigMap, { namespace: target, name: "a" }))?.data;
    await eventually(async () => expect(await copy()).toEqual({ a: "1" }));
    if (operation === "Create") return;
    await w.map("a", { a: "2" });
    await eventually(async () => expect(await copy()).toEqual({ a: "2" }));
  },
);

test.concurrent.for([
  ["\n", "its #! on line 2 must be at the very start"],
  ["# Licence\r\n\n  ", "its #! on line 3 must be at the very start"],
  ["\ufeff", "it starts with a byte order mark"],
])("%j before a hook's #! is named", async ([before, message], { w }) => {
  const hooks = hooksFolder(w);
  hooks.write("a.sh", `${before}#!/bin/bash\nlist=(a b)`);
  const { code, stdout, stderr } = await hooks.start().ended;
  expect([code, stdout + stderr]).toEqual([
    1,
    expect.stringContaining(`Cannot run a.sh: ${message}`),
  ]);
});

test("an unspecified address means both IP families, and client CAs are a list", () => {
  const { operator, placements } = hooksSettings({
    CONVERSION_WEBHOOK_LISTEN_ADDRESS: "[::1]",
    VALIDATING_WEBHOOK_CLIENT_CA: "/a.crt, /b.crt",
  });
  expect([
    operator.metrics.host,
    placements.admission("a"),
    placements.conversion("a"),
  ]).toMatchObject([
    undefined,
    { host: undefined, clientCas: ["/a.crt", "/b.crt"] },
    { host: "::1", clientCas: [] },
  ]);
});
