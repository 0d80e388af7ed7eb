import {
  deleteChecked,
  isApiError,
  type Client,
  type JsonPatchOperation,
} from "../../client/index.ts";
import { CustomResourceDefinition } from "../../kinds/index.ts";
import type { Draft, Kind } from "../../resource/index.ts";
import type { OperatorNamespaces, Webhooks } from "../declarations.ts";
import type { Placement } from "../placement.ts";
import type { RegistrationAccess } from "./access.ts";
import {
  configurationKinds,
  configurationsOf,
  conversionStanza,
  foreignServiceOf,
  isConvertedElsewhere,
  pathIn,
  withPath,
  type Address,
  type ClientConfig,
  type WebhookConfiguration,
} from "./objects.ts";
import type { PrivatePaths } from "./private-paths.ts";

interface Options {
  readonly webhooks: Webhooks;
  readonly placement: Placement;
  readonly around: OperatorNamespaces;
  readonly address: Address;
  readonly client: Client;
  readonly privatePaths: ReadonlyMap<string, PrivatePaths>;
  readonly warn: (message: string) => void;
}

const bundleManager = "keelson-ca-bundle";

/** A registration that this process must not replace, or cannot work with. Trying again does not help. */
export class RegistrationError extends Error {}

/** The configurations and CRDs as they were read. Each write is on condition that they still are. */
interface Registered {
  readonly configurations: readonly {
    kind: Kind<WebhookConfiguration>;
    wanted: Draft<WebhookConfiguration> | undefined;
    stored: WebhookConfiguration | undefined;
  }[];
  readonly crds: readonly { path: string; stored: CustomResourceDefinition }[];
}

/** Keeps the cluster's record of where the webhooks are, and of which CA to trust. */
export class Registrar {
  readonly #options: Options;
  readonly #access: RegistrationAccess;
  readonly #wanted: ReturnType<typeof configurationsOf>;
  /** What this process last stored, by kind. */
  readonly #made = new Map<Kind<WebhookConfiguration>, WebhookConfiguration>();
  /** The UIDs of the CRDs whose conversion this process has registered. */
  readonly #claimed = new Set<string>();

  constructor(options: Options) {
    this.#options = options;
    this.#access = options.placement.access(options.client);
    this.#wanted = configurationsOf(options.webhooks, options);
  }

  /** The objects whose change calls for another look. */
  get followed(): { kind: Kind; name: string }[] {
    const { webhooks, placement } = this.#options;
    if (this.#access.pollMs !== undefined) return [];
    return [
      ...(placement.isLocal
        ? []
        : this.#configurationKinds.map((kind) => ({ kind, name: placement.configurationName }))),
      ...webhooks.conversion.map(({ crdName: name }) => ({ kind: CustomResourceDefinition, name })),
    ];
  }

  /** With certificates that somebody else issues, `caBundle` is theirs to keep too. */
  get #configurationKinds(): Kind<WebhookConfiguration>[] {
    const { files, registersItself } = this.#options.placement;
    return files !== undefined && !registersItself ? [] : this.#wanted.map(({ kind }) => kind);
  }

  async read(): Promise<Registered> {
    const { webhooks, placement } = this.#options;
    // A process that was killed may have left a configuration of a type that the code no longer has.
    const kinds = placement.isLocal ? Object.values(configurationKinds) : this.#configurationKinds;
    const configurations = await Promise.all(
      kinds.map(async (kind) => ({
        kind,
        wanted: this.#wanted.find((each) => each.kind === kind)?.object,
        stored: await this.#access.find(kind, placement.configurationName),
      })),
    );
    const crds: Registered["crds"][number][] = [];
    for (const { crdName: name, path } of webhooks.conversion) {
      const stored = await this.#access.find(CustomResourceDefinition, name);
      if (stored !== undefined) crds.push({ path, stored });
    }
    if (placement.isLocal) refuseDeployed({ configurations, crds });
    if (!placement.registersItself) refuseForeign({ configurations, crds }, placement);
    return { configurations, crds };
  }

  hasBundle({ configurations, crds }: Registered, caBundle: string | undefined): boolean {
    const ours = crds.filter(
      ({ stored }) => !isConvertedElsewhere(stored, this.#options.placement),
    );
    return [
      ...configurations.flatMap(({ stored }) => stored?.webhooks ?? []),
      ...ours.flatMap(({ stored }) => stored.spec.conversion?.webhook ?? []),
    ].every(({ clientConfig }) => clientConfig?.caBundle === caBundle);
  }

  /** When to look again for a CRD that is yet to be installed, if no watch will tell of it. */
  msUntilNextLook({ crds }: Registered): number | undefined {
    return crds.length < this.#options.webhooks.conversion.length ? this.#access.pollMs : undefined;
  }

  /** `caBundle` is in base64. */
  async write({ configurations, crds }: Registered, caBundle: string | undefined): Promise<void> {
    for (const each of configurations) await this.#writeConfiguration(each, caBundle);
    for (const each of crds) await this.#writeCrd(each, caBundle);
  }

  /** Deletes the configurations that point at this process. A CRD's conversion stays, as `None` would corrupt objects. */
  async withdraw(client: Client): Promise<void> {
    for (const [kind, object] of this.#made) {
      await deleteChecked(kind, { client, object }).catch((error: unknown) => {
        if (!isApiError(error, "Conflict")) throw error;
      });
    }
  }

  async #writeConfiguration(
    { kind, wanted, stored }: Registered["configurations"][number],
    caBundle: string | undefined,
  ): Promise<void> {
    const { client, placement, privatePaths, warn } = this.#options;
    if (wanted === undefined) {
      if (stored !== undefined) await deleteChecked(kind, { client, object: stored });
      return;
    }

    const made = this.#made.get(kind);
    if (placement.registersItself && (made === undefined || stored === undefined)) {
      const paths = privatePaths.get(kind === configurationKinds.mutate ? "mutate" : "validate");
      const pathFor = paths?.toRegister(stored) ?? ((path: string) => path);
      const webhooks = wanted.webhooks?.map(({ clientConfig = {}, ...entry }) => ({
        ...entry,
        clientConfig: { ...withPath(clientConfig, pathFor(pathIn(clientConfig))), caBundle },
      }));
      const object = {
        ...wanted,
        metadata: stored?.metadata ?? { ...wanted.metadata, labels: placement.labels },
        webhooks,
      } as Draft<WebhookConfiguration>;
      const registered = await (stored ? client.update(kind, object) : client.create(kind, object));
      this.#made.set(kind, registered);
      // Calls to the earlier paths may be under way. Those of a local server went to another port.
      if (!placement.isLocal) paths?.note(stored);
      paths?.note(registered);
      return;
    }
    if (stored === undefined) {
      warn(
        `There is no ${kind.kind} ${placement.configurationName}, so those webhooks are never called. Apply the output of keelson manifests`,
      );
      return;
    }
    // Another local process has taken the registration over.
    if (placement.isLocal && stored.metadata.resourceVersion !== made?.metadata.resourceVersion)
      return;

    const operations = (stored.webhooks ?? []).flatMap(
      ({ clientConfig }, index): JsonPatchOperation[] =>
        caBundle === undefined || clientConfig.caBundle === caBundle
          ? []
          : [{ op: "add", path: `/webhooks/${index}/clientConfig/caBundle`, value: caBundle }],
    );
    if (operations.length === 0) return;
    const patched = await this.#access.change(kind, { stored, operations });
    if (made !== undefined) this.#made.set(kind, patched);
  }

  async #writeCrd(
    { path, stored }: Registered["crds"][number],
    caBundle: string | undefined,
  ): Promise<void> {
    const { placement, address } = this.#options;
    const { name, uid } = stored.metadata;
    const current = stored.spec.conversion?.webhook?.clientConfig;
    const isClaiming = placement.registersItself && !this.#claimed.has(uid);
    // A CRD with one version is an earlier release's, or a rollback's, and must not come to depend on us.
    if (current === undefined && stored.spec.versions.length < 2) return;
    if (
      current !== undefined &&
      !isClaiming &&
      (caBundle === undefined || isConvertedElsewhere(stored, placement))
    )
      return;
    if (
      current?.url !== undefined &&
      placement.isLocal &&
      !isClaiming &&
      current.url !== address(path).url
    )
      return;
    if (caBundle === undefined) {
      throw new RegistrationError(
        `The CRD ${name} has several versions and no conversion webhook, so its objects would lose fields. Apply the output of keelson manifests`,
      );
    }
    if (!isClaiming && current?.caBundle === caBundle) return this.#disown(stored);

    const clientConfig = {
      ...(isClaiming || current === undefined ? address(path) : current),
      caBundle,
    };
    const conversion = conversionStanza(clientConfig);
    const patched = await this.#access.change(CustomResourceDefinition, {
      stored,
      operations: [{ op: "add", path: "/spec/conversion", value: conversion }],
      fieldManager: bundleManager,
    });
    this.#claimed.add(uid);
    await this.#disown(patched);
  }

  /**
   * A server-side apply of a CRD with one version, as by Helm or Flux, removes `spec.conversion`. If we
   * owned `caBundle`, that alone would stay, and the server would reject the CRD.
   */
  #disown(stored: CustomResourceDefinition): Promise<void> {
    return this.#access.disown(CustomResourceDefinition, { stored, manager: bundleManager });
  }
}

/** A port-forward to a real cluster is on loopback too. */
function refuseDeployed({ configurations, crds }: Registered): void {
  const isLive = (config: ClientConfig | undefined): boolean =>
    Boolean(config?.service && config.caBundle);
  const live =
    configurations.find(({ stored }) =>
      stored?.webhooks?.some(({ clientConfig }) => isLive(clientConfig)),
    )?.stored ??
    crds.find(({ stored }) => isLive(stored.spec.conversion?.webhook?.clientConfig))?.stored;
  if (live === undefined) return;
  throw new RegistrationError(
    `${live.kind} ${live.metadata.name} belongs to an operator that is deployed in this cluster, and webhooks.local does not replace it. Use another cluster`,
  );
}

/** Our certificate is not valid for another Service, so our CA in its configuration would fail every call. */
function refuseForeign({ configurations }: Registered, placement: Placement): void {
  const { service: own } = placement;
  for (const { stored } of configurations) {
    const other = stored && foreignServiceOf(stored, placement);
    if (other === undefined) continue;
    throw new RegistrationError(
      `${stored!.kind} ${stored!.metadata.name} calls the Service ${other.namespace}/${other.name}, but this process serves ${own.namespace}/${own.name}. Run it in the namespace of its install, which outside a Pod is that of the kubeconfig's context, or set webhooks.service`,
    );
  }
}
