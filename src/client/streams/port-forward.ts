import { Duplex } from "node:stream";
import { checkNumbers, checkOptionNames, fitBytes, ignore } from "../../base/index.ts";
import { Pod } from "../../kinds/index.ts";
import type { ObjectKey } from "../../resource/index.ts";
import { actionFailed } from "../api-error.ts";
import type { PortForwardOptions } from "../client.ts";
import type { Action } from "../request.ts";
import { openChannels, type StreamAccess } from "./channels.ts";

const dataChannel = 0;
const errorChannel = 1;

export async function portForward(
  { namespace, name }: ObjectKey,
  options: PortForwardOptions,
  access: StreamAccess,
): Promise<Duplex> {
  checkOptionNames(options, { of: "portForward", known: ["port", "timeoutMs", "signal"] });
  const { port, timeoutMs, signal } = options;
  checkNumbers({ port: port ?? NaN }, { max: 65_535, isInteger: true });
  const action: Action = { verb: "get", target: Pod, namespace, name, subresource: "portforward" };
  const channels = await openChannels(
    { action, query: { ports: port }, signal, timeoutMs },
    { ...access, protocol: "v4.channel.k8s.io" },
  );

  // The protocol cannot close one direction alone, so `end()` sends nothing, and reading goes on.
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => channels.resume(),
    write: (chunk: Buffer, _encoding, done) => channels.send(dataChannel, chunk, done),
    destroy: (error, done) => {
      channels.close();
      return done(error);
    },
  });
  // The end of a run, or a cut, may come when nobody uses the stream any more, and must not end the
  // process. Whoever reads or writes it later still gets the error.
  stream.on("error", ignore);
  // Each channel begins with the port's number, in two bytes.
  const toSkip = [2, 2];
  const listener = {
    onMessage(channel: number, message: Buffer): void {
      const data = message.subarray(toSkip[channel] ?? Infinity);
      toSkip[channel] = Math.max(0, (toSkip[channel] ?? 0) - message.length);
      if (data.length === 0) return;
      if (channel === dataChannel && !stream.push(data)) channels.pause();
      if (channel === errorChannel)
        stream.destroy(
          actionFailed(action, {
            code: 500,
            reason: "InternalError",
            text: fitBytes(data.toString(), 4_096),
          }),
        );
    },
    onEnd(error: unknown): void {
      if (error === undefined) stream.push(null);
      else stream.destroy(error as Error);
    },
  };
  // An error that is already there must wait until the caller has the stream, and can listen for it.
  setImmediate(() => channels.listen(listener));
  return stream;
}
