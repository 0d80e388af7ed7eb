import { defaultLogger, ignore } from "../../base/index.ts";
import { parseFilter, type Entry, type View } from "../../cache/index.ts";
import type { Client } from "../../client/index.ts";
import { clusterOf } from "../../cluster/index.ts";
import type { PageReply } from "../../diagnostics/index.ts";
import { HiddenValues } from "../../external/index.ts";
import { Secret } from "../../kinds/index.ts";

/** The members of the page's replies that can have any text. The others have names, which must stay whole. */
const freeText = new Set(["text", "message", "error", "before", "after", "notices"]);

/**
 * Every value that a Secret of the local clusters has had. Code puts such values into errors and
 * into other objects, both of which the page shows under `keelson dev`.
 */
export class SecretValues {
  readonly #hidden = new HiddenValues();
  readonly #seen = new Set<string>();
  readonly #read = new WeakSet<Entry>();
  readonly #views: readonly View[];
  readonly #signal: AbortSignal;

  constructor(clients: readonly Client[], signal: AbortSignal) {
    const selection = { kind: Secret, ...parseFilter({}) };
    this.#signal = signal;
    this.#views = clients.map((client) =>
      clusterOf(client).view(selection, {
        logger: defaultLogger(),
        listener: {
          onChange: ({ previous, current }) => this.#add([previous, current]),
          onState: ignore,
        },
      }),
    );
  }

  /** The watches end with their clients. */
  async start(): Promise<void> {
    for (const view of this.#views) view.start();
    await this.#catchUp();
  }

  async hideIn(reply: PageReply): Promise<PageReply> {
    // The run that the reply tells of may have made a Secret a moment ago.
    await this.#catchUp();
    const hide = (value: unknown): unknown =>
      typeof value === "string"
        ? this.#hidden.hideIn(value)
        : Array.isArray(value)
          ? value.map(hide)
          : value;
    const json = JSON.stringify(reply, (name, value: unknown) =>
      freeText.has(name) ? hide(value) : value,
    );
    return JSON.parse(json) as PageReply;
  }

  async #catchUp(): Promise<void> {
    await Promise.all(this.#views.map((view) => view.catchUp(this.#signal)));
    this.#add(this.#views.flatMap((view) => view.watched()));
  }

  #add(secrets: readonly (Entry | undefined)[]): void {
    for (const secret of secrets) {
      if (secret === undefined || this.#read.has(secret)) continue;
      this.#read.add(secret);
      for (const encoded of Object.values((secret.read() as Secret).data ?? {})) {
        if (this.#seen.has(encoded)) continue;
        this.#seen.add(encoded);
        const text = Buffer.from(encoded, "base64").toString();
        this.#hidden.add([encoded, text, text.trim()], "");
      }
    }
  }
}
