import { defaultLogger, ignore } from "../../base/index.ts";
import { parseFilter, type Entry, type View } from "../../cache/index.ts";
import { clusterOf, connect } from "../../cluster/index.ts";
import { HiddenValues } from "../../external/index.ts";
import { Secret } from "../../kinds/index.ts";

/**
 * Every value that a Secret of the local clusters has had since the operator was loaded. Code puts
 * such values into errors and into other objects, both of which the page shows under `keelson dev`.
 */
export class SecretValues {
  readonly #hidden = new HiddenValues();
  readonly #seen = new Set<string>();
  readonly #views: View[] = [];
  readonly #signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** It has a client of its own, so that the operator's caches are as they would be in a cluster. */
  async follow(kubeconfig: string | undefined): Promise<void> {
    const view = clusterOf(await connect({ kubeconfig })).view(
      { kind: Secret, ...parseFilter({}) },
      {
        logger: defaultLogger(),
        listener: {
          onChange: ({ previous, current }) => this.#add([previous, current]),
          onState: ignore,
        },
      },
    );
    this.#views.push(view);
    view.start();
    await this.catchUp();
  }

  async catchUp(): Promise<void> {
    await Promise.all(this.#views.map((view) => view.catchUp(this.#signal)));
    this.#add(this.#views.flatMap((view) => view.watched()));
  }

  hide(text: string): string {
    return this.#hidden.hideIn(text);
  }

  #add(secrets: readonly (Entry | undefined)[]): void {
    for (const secret of secrets) {
      for (const encoded of Object.values((secret?.read() as Secret | undefined)?.data ?? {})) {
        if (this.#seen.has(encoded)) continue;
        this.#seen.add(encoded);
        const text = Buffer.from(encoded, "base64").toString();
        this.#hidden.add([encoded, text, text.trim()], "");
      }
    }
  }
}
