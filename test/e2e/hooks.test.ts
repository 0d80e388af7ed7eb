import { join } from "node:path";
import { ConfigMap, Pod } from "keelson/kinds";
import { expect } from "vitest";
import { test } from "../support/world.ts";
import { buildImage, loadImage } from "./support/images.ts";
import { soon } from "./support/pods.ts";

const hook = (namespace) => `#!/usr/bin/env bash
source /shell_lib.sh
function __config__() {
  echo '{"configVersion":"v1","kubernetes":[{"name":"maps","kind":"ConfigMap","nameSelector":{"matchNames":["in"]},"namespace":{"nameSelector":{"matchNames":["${namespace}"]}},"executeHookOnSynchronization":true}]}'
}
function __main__() {
  text=$(context::jq -r '(.object // .objects[0].object).data.text' | sed s/^/got-/)
  kubectl -n ${namespace} patch configmap out --patch "{\\"data\\":{\\"text\\":\\"$text\\"}}"
}
hook::run "$@"
`;

test("the image for hooks runs a hook with jq and kubectl, and stops cleanly", async ({ w }) => {
  const context = join(process.env.E2E_SCRATCH, "keelson");
  const image = "localhost/hooks:1";
  await buildImage(image, { context, dockerfile: join(context, "shell/Dockerfile") });
  await loadImage(image);
  await w.map("hooks", { "hook.sh": hook(w.ns) });
  await w.map("in", { text: "a" });
  await w.map("out");
  await w.kubectl(["create", "serviceaccount", "hooks", "-n", w.ns]);
  await w.kubectl(
    `create rolebinding hooks --clusterrole edit --serviceaccount ${w.ns}:hooks -n ${w.ns}`.split(
      " ",
    ),
  );
  await w.admin.create(Pod, {
    metadata: { ...w.key("hooks"), finalizers: ["example.com/see-exit-code"] },
    spec: {
      serviceAccountName: "hooks",
      restartPolicy: "Never",
      containers: [
        { name: "hooks", image, volumeMounts: [{ name: "hooks", mountPath: "/hooks" }] },
      ],
      volumes: [{ name: "hooks", configMap: { name: "hooks", defaultMode: 0o755 } }],
    },
  });
  const answers = (text) =>
    soon(async () =>
      expect(
        (await w.admin.get(ConfigMap, w.key("out"))).data,
        await w.kubectl(["logs", "hooks", "-n", w.ns]),
      ).toEqual({ text }),
    );
  await answers("got-a");
  await w.map("in", { text: "b" });
  await answers("got-b");

  await w.admin.delete(Pod, w.key("hooks"));
  await soon(async () => {
    const [{ state }] = (await w.admin.get(Pod, w.key("hooks"))).status.containerStatuses;
    expect(state.terminated).toBeDefined();
  });
  const { status } = await w.edit(Pod, "hooks", { metadata: { finalizers: null } });
  expect(status.containerStatuses[0].state.terminated.exitCode).toBe(0);
});
