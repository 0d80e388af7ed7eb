import { checkNumbers, checkOptionNames, deferred } from "../../base/index.ts";
import { Pod } from "../../kinds/index.ts";
import type { ObjectKey } from "../../resource/index.ts";
import { actionFailed, errorFromResponse, type ApiErrorCause } from "../api-error.ts";
import { badResponse } from "../connection.ts";
import type { Action } from "../request.ts";
import { openChannels, type StreamAccess } from "./channels.ts";

export interface ExecOptions {
  /** The program and its arguments. No shell reads them. */
  readonly command: readonly string[];
  /** Needed if the Pod has several. */
  readonly container?: string | undefined;
  /** Sent to the command, whose standard input is then closed. */
  readonly stdin?: string | Uint8Array | undefined;
  /** The call rejects if standard output and standard error together pass this. Default: 16 MiB. */
  readonly maxOutputBytes?: number | undefined;
  /** For the whole command. Default: no limit. */
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface ExecResult {
  readonly exitCode: number;
  readonly stdout: string;
  readonly stderr: string;
}

const [stdinChannel, statusChannel, closeChannel] = [0, 3, 255];
const pieceBytes = 32 * 1024;

export async function exec(
  { namespace, name }: ObjectKey,
  options: ExecOptions,
  access: StreamAccess,
): Promise<ExecResult> {
  checkOptionNames(options, {
    of: "exec",
    known: ["command", "container", "stdin", "maxOutputBytes", "timeoutMs", "signal"],
  });
  const {
    command,
    container,
    stdin,
    maxOutputBytes = 16 * 1024 * 1024,
    timeoutMs,
    signal,
  } = options;
  checkNumbers({ maxOutputBytes, timeoutMs });
  if (
    !Array.isArray(command) ||
    command.length === 0 ||
    command.some((each) => typeof each !== "string")
  )
    throw new TypeError(
      'command must be a list of the program and its arguments, such as ["ls", "-l"]',
    );

  const input = stdin === undefined ? undefined : Buffer.from(stdin);
  const action: Action = { verb: "get", target: Pod, namespace, name, subresource: "exec" };
  const query = { command, container, stdin: input && true, stdout: true, stderr: true };
  const deadline = access.clock.now() + (timeoutMs ?? 0);
  const channels = await openChannels(
    { action, query, signal, timeoutMs },
    { ...access, protocol: "v5.channel.k8s.io" },
  );
  const ended = deferred();
  const timer =
    timeoutMs === undefined
      ? undefined
      : access.clock.after(deadline - access.clock.now(), () =>
          ended.reject(
            actionFailed(action, {
              code: 0,
              reason: "Timeout",
              text: `the command did not end within ${timeoutMs} ms`,
            }),
          ),
        );
  const received: Buffer[][] = [[], [], [], []];
  let size = 0;
  channels.listen({
    onMessage(channel, data) {
      // The status is the server's own, and does not count against the command's limit.
      if ((size += data.length) <= maxOutputBytes + (channel === statusChannel ? 65_536 : 0))
        received[channel]?.push(data);
      else
        ended.reject(
          new RangeError(
            `The command's output passed ${maxOutputBytes} bytes. Make it print less, or raise maxOutputBytes`,
          ),
        );
    },
    onEnd: (error) => (error === undefined ? ended.resolve() : ended.reject(error)),
  });
  if (input !== undefined) {
    for (let at = 0; at < input.length; at += pieceBytes)
      channels.send(stdinChannel, input.subarray(at, at + pieceBytes));
    channels.send(closeChannel, Buffer.of(stdinChannel));
  }
  await ended.promise.finally(() => (timer?.cancel(), channels.close()));

  const [, stdout = "", stderr = "", status = ""] = received.map((pieces) =>
    Buffer.concat(pieces).toString(),
  );
  return { exitCode: exitCodeOf(status, action), stdout, stderr };
}

function exitCodeOf(text: string, action: Action): number {
  let status: { status?: string; reason?: string; details?: { causes?: ApiErrorCause[] } };
  try {
    status = JSON.parse(text) as typeof status;
  } catch {
    throw badResponse(action, "the stream ended without the command's exit status");
  }
  if (status.status === "Success") return 0;
  const code = status.details?.causes?.find(({ reason }) => reason === "ExitCode")?.message;
  if (status.reason === "NonZeroExitCode" && code) return Number(code);
  throw errorFromResponse(action, { body: JSON.stringify({ ...status, kind: "Status" }) });
}
