import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ClusterRoleBinding, Job, PersistentVolume, Pod, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { Database } from "../../examples/database/operator.ts";
import { root } from "../support/processes.ts";
import { test } from "../support/world.ts";
import { buildImage, loadImage } from "./support/images.ts";
import { packaged, release, soon } from "./support/pods.ts";

const server = `if [ "$1" = backup ]; then exec test -n "$PASSWORD"; fi
echo "The database has started"
exec httpd -f -p 8080 -h /data
`;

test("the Database example runs real Pods, which exec, logs and portForward reach", async ({
  w,
}) => {
  const image = "localhost/database:1";
  mkdirSync(join(w.folder, "server"));
  w.file("server/server.sh", server);
  w.file(
    "server/Dockerfile",
    'FROM localhost/busybox:1\nCOPY server.sh /\nENTRYPOINT ["sh", "/server.sh"]',
  );
  await buildImage(image, { context: join(w.folder, "server") });
  await loadImage(image);
  const { deploy, uninstall } = await release(w, "database-operator");
  const source = readFileSync(`${root}examples/database/operator.ts`, "utf8");
  await deploy(await packaged(w, { source }), { replicas: 1 });
  await w.admin.create(PersistentVolume, {
    metadata: { name: w.ns },
    spec: {
      capacity: { storage: "1Gi" },
      accessModes: ["ReadWriteOnce"],
      hostPath: { path: "/var/lib/database", type: "DirectoryOrCreate" },
    },
  });

  const container = {
    name: "server",
    image,
    volumeMounts: [{ name: "data", mountPath: "/data" }],
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
  };
  await w.admin.create(Database, {
    metadata: w.key("orders"),
    spec: {
      storage: "1Gi",
      backup: "first",
      template: { spec: { containers: [container], terminationGracePeriodSeconds: 1 } },
    },
  });
  await soon(async () => {
    expect((await w.admin.get(Database, w.key("orders"))).status).toMatchObject({
      lastBackup: "first",
      conditions: [{ type: "Ready", status: "True" }],
    });
    expect(await w.admin.list(Job, { namespace: w.ns })).toEqual([]);
  });

  const pod = w.key("orders-0");
  const { data } = await w.admin.get(Secret, w.key("orders"));
  const script = 'cat >/data/index.html; echo "$PASSWORD"; echo é >&2; exit 3';
  const page = "x".repeat(1_000_000);
  expect(await w.admin.exec(pod, { command: ["sh", "-c", script], stdin: page })).toMatchObject({
    stdout: `${atob(data.password)}\n`,
    stderr: "é\n",
    exitCode: 3,
  });
  const lines = [];
  for await (const line of w.admin.logs(pod)) lines.push(line);
  expect(lines).toEqual(["The database has started"]);
  const socket = await w.admin.portForward(pod, { port: 8080 });
  socket.write("GET / HTTP/1.0\r\n\r\n");
  expect((await text(socket)).split("\r\n\r\n")[1]).toHaveLength(page.length);
  await expect(w.admin.exec(pod, { command: ["missing"] })).rejects.toThrow(/not found/);
  await expect(w.admin.portForward(pod, { port: 1 }).then(text)).rejects.toThrow(/refused/);

  await w.admin.delete(Database, w.key("orders"));
  await soon(async () =>
    expect([
      await w.admin.list(Pod, { namespace: w.ns }),
      await w.admin.get(ClusterRoleBinding, { name: `database:${w.ns}:orders` }),
    ]).toEqual([[], undefined]),
  );
  await uninstall();
});
