import { toCrd } from "keelson";
import {
  ConfigMap,
  CustomResourceDefinition,
  MutatingWebhookConfiguration,
  Service,
  ValidatingWebhookConfiguration,
} from "keelson/kinds";
import { expect } from "vitest";
import { freePort } from "../../../src/testing/servers/servers.ts";
import { issue } from "../../../src/webhook/certificates/issue.ts";
import { keelson } from "../../support/cli.ts";
import { hooksFolder } from "../../support/hooks.ts";
import { root } from "../../support/processes.ts";
import { call, reviewOf, shopsOf } from "../../support/webhooks.ts";
import { eventually, test } from "../../support/world.ts";

const rules = [
  { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["configmaps"] },
];

function addAdmissionHooks(hooks, namespace) {
  const selected = {
    rules,
    namespace: { labelSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } } },
  };
  const kubernetes = [
    {
      name: "widgets",
      kind: "Namespace",
      nameSelector: { matchNames: [namespace] },
      executeHookOnSynchronization: false,
      executeHookOnEvent: [],
    },
  ];
  hooks.add(
    "validate.sh",
    {
      kubernetes,
      kubernetesValidating: [
        { name: "names.example.com", includeSnapshotsFrom: ["widgets"], ...selected },
      ],
    },
    `
    case $(jq -r '.[0].review.request.name' "$BINDING_CONTEXT_PATH") in
      denied) echo '{"allowed":false,"message":"not that name"}' >"$VALIDATING_RESPONSE_PATH" ;;
      fails) exit 1 ;;
      silent) ;;
      *) echo '{"allowed":true}' >"$VALIDATING_RESPONSE_PATH" ;;
    esac`,
  );
  hooks.add(
    "mutate.sh",
    { kubernetesMutating: [{ name: "data.example.com", ...selected }] },
    `echo '{"allowed":true,"patch":"${btoa('[{"op":"add","path":"/data","value":{"by":"hook"}}]')}"}' >"$ADMISSION_RESPONSE_PATH"`,
  );
}

test.concurrent.for(["mounted", "its own"])(
  "admission and chained conversion hooks are served with %s certificates",
  async (certificates, { w }) => {
    const hooks = hooksFolder(w);
    const { V1, V2, Shop, crd, group } = shopsOf(w);
    addAdmissionHooks(hooks, w.ns);
    const step = (name, fromVersion, toVersion, change) =>
      hooks.add(
        name,
        {
          kubernetesCustomResourceConversion: [
            { name: "c", crdName: crd.name, conversions: [{ fromVersion, toVersion }] },
          ],
        },
        `jq '.[0] | .toVersion as $to | {convertedObjects: [.review.request.objects[] | .apiVersion = "${group}/" + ($to | split("/") | last) | ${change}]}' "$BINDING_CONTEXT_PATH" >"$CONVERSION_RESPONSE_PATH"`,
      );
    step("up1.sh", "v1", `${group}/v1b`, ".spec = {list: [.spec.host]}");
    step("up2.sh", "v1b", "v2", ".spec = {domains: .spec.list}");
    step("down.sh", "v2", "v1", ".spec = {host: .spec.domains[0]}");

    const env = { SHELL_OPERATOR_NAMESPACE: w.ns, VALIDATING_WEBHOOK_CONFIGURATION_NAME: w.ns };
    const ports = {};
    for (const type of ["VALIDATING", "CONVERSION"]) {
      const name = `shell-operator-${type.toLowerCase()}-svc`;
      const { cert, key, ca } = await issue([`${name}.${w.ns}.svc`], {
        expiresAt: Date.now() + 3_600_000,
      });
      const files =
        certificates === "mounted"
          ? {
              SERVER_CERT: w.file(`${type}.crt`, cert),
              SERVER_KEY: w.file(`${type}.key`, key),
              CA: w.file(`${type}.ca`, ca),
            }
          : {};
      const own = {
        LISTEN_PORT: (ports[type] = await freePort()),
        LISTEN_ADDRESS: "127.0.0.1",
        ...files,
      };
      for (const [variable, value] of Object.entries(own))
        env[`${type}_WEBHOOK_${variable}`] = String(value);
      await w.admin.create(Service, {
        metadata: w.key(name),
        spec: { type: "ExternalName", externalName: "localhost" },
      });
    }
    if (certificates === "mounted") {
      // What shell-operator's users have granted.
      const granted = [
        {
          apiGroups: ["admissionregistration.k8s.io", "apiextensions.k8s.io"],
          resources: ["*"],
          verbs: ["create", "list", "update"],
        },
        { apiGroups: [""], resources: ["namespaces"], verbs: ["list", "watch"] },
      ];
      await w.applyAll([
        { kind: "ClusterRole", metadata: { name: w.ns }, rules: granted },
        {
          kind: "ClusterRoleBinding",
          metadata: { name: w.ns },
          roleRef: { kind: "ClusterRole", name: w.ns },
          subjects: [{ kind: "ServiceAccount", ...w.key("hooks") }],
        },
      ]);
      env.KUBE_CONFIG = w.kubeconfig({ user: { token: await w.token("hooks") } });
    }
    const run = hooks.start([], env);
    await run.page("/");
    await w.admin.create(CustomResourceDefinition, toCrd(Shop));

    // No Service maps port 443 here, so the registrations are led to the real ports.
    const lead = (kind, key, path, port) =>
      eventually(() =>
        w.admin.patch(kind, key, {
          json: [
            { op: "test", path: `${path}/clientConfig/service/port`, value: 443 },
            { op: "replace", path: `${path}/clientConfig/service/port`, value: port },
          ],
        }),
      );
    for (const kind of [ValidatingWebhookConfiguration, MutatingWebhookConfiguration]) {
      await lead(kind, { name: `${w.ns}-hooks` }, "/webhooks/0", ports.VALIDATING);
      w.defer(() => w.admin.delete(kind, { name: `${w.ns}-hooks` }));
    }
    await lead(CustomResourceDefinition, crd, "/spec/conversion/webhook", ports.CONVERSION);
    expect(
      (await w.admin.get(ValidatingWebhookConfiguration, { name: `${w.ns}-hooks` })).webhooks[0]
        .clientConfig.service.path,
    ).toMatch(/^\/hooks\/names-example-com\/[\da-f]{32}$/);
    const port = { inspect: () => ({ ports: { webhooks: ports.VALIDATING } }) };
    expect(await call(port, "/hooks/names-example-com", { body: reviewOf({}) })).toMatchObject({
      code: 403,
    });

    const create = (name) => w.admin.create(ConfigMap, { metadata: w.key(name) }, { dryRun: true });
    await eventually(async () => expect((await create("a")).data).toEqual({ by: "hook" }));
    for (const [name, code, text] of [
      ["denied", 403, "not that name"],
      ["fails", 403, "Hook failed"],
      ["silent", 500, "no response"],
    ])
      await expect(create(name)).rejects.toMatchObject({
        code,
        message: expect.stringContaining(text),
      });
    expect(hooks.runs().find(({ hook }) => hook === "validate.sh").contexts).toMatchObject([
      {
        type: "Validating",
        binding: "names.example.com",
        snapshots: { widgets: [{ object: { kind: "Namespace" } }] },
      },
    ]);
    await eventually(() => w.admin.create(V1, { metadata: w.key("a"), spec: { host: "a" } }));
    expect((await w.admin.get(V2, w.key("a"))).spec).toEqual({ domains: ["a"] });
    expect([await run.page("/readyz"), run.stdout.includes("Forbidden")]).toEqual(["ok\n", false]);
  },
);

test.concurrent("dev runs a hooks folder with its webhooks, and reloads it", async ({ w }) => {
  const hooks = hooksFolder(w);
  addAdmissionHooks(hooks, "default");
  const samples = w.file(
    "samples.yaml",
    "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: denied }",
  );
  const run = keelson(w, ["dev", "hooks", "--samples", samples], {
    env: { KUBECONFIG: "/nonexistent" },
  });
  await eventually(() => expect(run.stderr).toContain("not that name"), 120_000);
  hooks.add("new.sh", { onStartup: 1 }, "kubectl get namespace kube-public -o name");
  await eventually(() => expect(run.stderr).toContain("namespace/kube-public"));
  run.child.kill("SIGINT");
  expect((await run.ended).code).toBe(0);
});

test.concurrent(
  "the image's entry point takes start, and the library finds handlers and reads paths",
  async ({ w }) => {
    const hooks = hooksFolder(w);
    await w.map("a", { "x.y": "it's", on: "1" });
    hooks.write(
      "a.sh",
      `#!/usr/bin/env bash
    source ${root}shell/shell_lib.sh
    __config__() { echo '${JSON.stringify({ configVersion: "v1", onStartup: 1, schedule: [{ crontab: "@every 1s", allowFailure: true, queue: "q" }], kubernetes: [{ name: "my-maps", kind: "cm", jqFilter: ".absent", ...hooks.inNamespace }] })}'; }
    __on_startup() { echo "start $BINDING_CONTEXT_CURRENT_INDEX"; }
    __on_kubernetes::my-maps::synchronization() {
      echo "got $(context::get "objects.0.object.data.'x.y'") $(context::jq -r .type)"
      context::has objects.0.filterResult && [ "$(context::get 'objects[].object.data.on') $(context::get 'objects[0].object.kind')" = '1 ConfigMap' ] && context::is_null objects.1.a && ! context::is_true objects && ! context::get --required 'a") | halt' && echo "paths work"
      echo "$(context::get 'objects | length') $(context::get 'objects[]|.object.kind') $(context::get "absent // 'none'") $(context::get 'objects[1:]') $(context::is_true 'objects.0.object.data | has("on")' && echo has)"
    }
    __on_kubernetes::my-maps::added_or_modified() { echo "changed $(context::get object.metadata.name)"; }
    __on_schedule::schedule() { false; echo "never"; }
    __main__() { echo "main $(context::get watchEvent)"; }
    hook::run "$@"
[ "\${1:-}" != --config ]`,
    );
    const env = {
      KEELSON: w.file("keelson", `#!/bin/sh\nexec node ${root}dist/cli/main.js "$@"`, 0o755),
      SHELL_OPERATOR_HOOKS_DIR: hooks.folder,
      SHELL_OPERATOR_TMP_DIR: w.folder,
    };
    const run = w.launch(
      [
        `${root}shell/shell-operator`,
        "start",
        "--listen-port=0",
        "--listen-address=127.0.0.1",
        "--log-type",
        "color",
      ],
      { env },
    );
    const printed = () =>
      run
        .json()
        .filter(({ output }) => output === "stdout")
        .map(({ msg }) => msg);
    await eventually(() =>
      expect(printed(), run.stdout + run.stderr).toEqual([
        "start 0",
        "got it's Synchronization",
        "paths work",
        "1 ConfigMap none [] has",
      ]),
    );
    await w.map("b");
    await w.admin.delete(ConfigMap, w.key("b"));
    await eventually(() => expect(run.stdout).toContain("in __on_schedule::schedule"));
    await eventually(() => expect(printed().slice(4)).toEqual(["changed b", "main Deleted"]));
  },
);
