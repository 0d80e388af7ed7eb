import { randomUUID } from "node:crypto";
import {
  compareQuantities,
  createOperator,
  defineResource,
  readiness,
  TerminalError,
} from "keelson";
import {
  ClusterRole,
  ClusterRoleBinding,
  Job,
  PersistentVolumeClaim,
  Secret,
  ServiceAccount,
  StatefulSet,
  type EnvVar,
} from "keelson/kinds";
import * as k8s from "keelson/zod";
import * as z from "zod";

export const Database = defineResource({
  apiVersion: "example.com/v1",
  kind: "Database",
  plural: "databases",
  scope: "Namespaced",
  spec: z.object({
    template: k8s.PodTemplateSpec,
    storage: k8s.Quantity.describe("The size of the volume. It may only grow."),
    backup: z
      .string()
      .regex(/^[a-z0-9]{1,63}$/)
      .optional()
      .describe("Each new value starts one backup."),
  }),
  status: z.object({ lastBackup: z.string() }),
  validations: [
    { rule: "self.metadata.name.size() <= 40", message: "the name may have 40 characters" },
  ],
});

// The database checks its clients' tokens with the API server, which this role allows.
const role = "system:auth-delegator";
const operator = createOperator({
  name: "database-operator",
  permissions: [{ kind: ClusterRole, names: [role], verbs: ["bind"] }],
});

operator.controller(Database, {
  owns: [
    Secret,
    ServiceAccount,
    PersistentVolumeClaim,
    StatefulSet,
    Job,
    { kind: ClusterRoleBinding, ownedBy: "label" },
  ],
  manageReady: true,
  async reconcile({ metadata: { namespace, name }, spec, status }, ctx) {
    const metadata = { name };
    const volume = await ctx.get(PersistentVolumeClaim, metadata);
    const size = volume?.spec?.resources?.requests?.storage ?? 0;
    if (compareQuantities(spec.storage, size) < 0) {
      throw new TerminalError(`The storage is ${size}, and cannot shrink`, {
        reason: "StorageShrunk",
      });
    }
    await ctx.apply(PersistentVolumeClaim, {
      metadata,
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: spec.storage } } },
    });
    await ctx.ensure(Secret, { metadata, stringData: { password: randomUUID() } });
    await ctx.apply(ServiceAccount, { metadata });
    await ctx.apply(ClusterRoleBinding, {
      metadata: { name: `database:${namespace}:${name}` },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: role },
      subjects: [{ kind: "ServiceAccount", namespace, name }],
    });

    const labels = { "example.com/database": name };
    const password: EnvVar = {
      name: "PASSWORD",
      valueFrom: { secretKeyRef: { name, key: "password" } },
    };
    const { metadata: podMetadata, spec: pod } = spec.template;
    const containers = pod?.containers.map((each) => ({
      ...each,
      env: [...(each.env ?? []), password],
    }));
    const volumes = [
      ...(pod?.volumes ?? []),
      { name: "data", persistentVolumeClaim: { claimName: name } },
    ];
    const server = readiness(
      await ctx.apply(StatefulSet, {
        metadata,
        spec: {
          serviceName: name,
          // By default, a Pod that never became ready would stay after its template was corrected.
          podManagementPolicy: "Parallel",
          selector: { matchLabels: labels },
          template: {
            metadata: { ...podMetadata, labels: { ...podMetadata?.labels, ...labels } },
            spec: { ...pod, containers, volumes, serviceAccountName: name },
          },
        },
      }),
    );
    if (server.state !== "ready") {
      return ctx.setCondition({
        type: "Ready",
        status: "False",
        reason: "ServerNotReady",
        message: server.message,
      });
    }

    // The status is stored before a finished Job is deleted, or a crash between the two would repeat the backup.
    const [running] = await ctx.list(Job, { owned: true });
    const backup = running?.metadata.labels?.["example.com/backup"];
    if (running && (backup === status?.lastBackup || backup !== spec.backup)) {
      await ctx.delete(Job, running.metadata);
    } else if (running?.status?.succeeded) {
      ctx.setStatus({ lastBackup: backup });
      return { requeueAfterMs: 0 };
    } else if (!running && spec.backup !== undefined && spec.backup !== status?.lastBackup) {
      const container = {
        name: "backup",
        image: pod?.containers[0]?.image,
        args: ["backup", name],
        env: [password],
      };
      await ctx.create(Job, {
        metadata: {
          generateName: `${name}-backup-`,
          labels: { "example.com/backup": spec.backup },
        },
        spec: { template: { spec: { restartPolicy: "Never", containers: [container] } } },
      });
    }
  },
});

// For `keelson check`: the last backup is remembered on purpose, also when the spec asks for none.
export const check = { ignore: { history: ["status.lastBackup"] } };

export default operator;
