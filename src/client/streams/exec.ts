import { isUtf8 } from "node:buffer";
import { checkNumbers, checkOptionNames, deferred } from "../../base/index.ts";
import { Pod } from "../../kinds/index.ts";
import type { ObjectKey } from "../../resource/index.ts";
import { actionFailed, errorFromResponse, type ApiErrorCause } from "../api-error.ts";
import { badResponse } from "../connection.ts";
import type { Action } from "../request.ts";
import { openChannels, type StreamAccess } from "./channels.ts";

/** The options of `client.exec`. */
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

/** What a command has printed, and how it ended. */
export interface ExecResult<Output = string> {
  readonly exitCode: number;
  readonly stdout: Output;
  readonly stderr: Output;
}

export type AnyExecOptions = ExecOptions & { readonly encoding?: "utf8" | "buffer" | undefined };

const stdinChannel = 0;
const stdoutChannel = 1;
const stderrChannel = 2;
const statusChannel = 3;
const closeChannel = 255;
const pieceBytes = 32 * 1024;

export async function exec(
  { namespace, name }: ObjectKey,
  options: AnyExecOptions,
  access: StreamAccess,
): Promise<ExecResult<string | Buffer>> {
  checkOptionNames(options, {
    of: "exec",
    known: ["command", "container", "stdin", "encoding", "maxOutputBytes", "timeoutMs", "signal"],
  });
  const {
    command,
    container,
    stdin,
    encoding = "utf8",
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
  if (encoding !== "utf8" && encoding !== "buffer")
    throw new TypeError('encoding must be "utf8" or "buffer"');

  // To a command, empty input and none are the same.
  const input = stdin === undefined || stdin.length === 0 ? undefined : Buffer.from(stdin);
  // The API server translates v5, and reports success if the kubelet goes away. It passes v4 on as it
  // is, but v4 cannot close standard input.
  const protocol = input === undefined ? "v4.channel.k8s.io" : "v5.channel.k8s.io";
  const action: Action = { verb: "get", target: Pod, namespace, name, subresource: "exec" };
  const query = { command, container, stdin: input && true, stdout: true, stderr: true };
  const deadline = access.clock.now() + (timeoutMs ?? 0);
  const channels = await openChannels(
    { action, query, signal, timeoutMs },
    { ...access, protocol },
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
      size += data.length;
      // The status is the server's own, and does not count against the command's limit.
      if (size <= maxOutputBytes + (channel === statusChannel ? 65_536 : 0))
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
  await ended.promise.finally(() => {
    timer?.cancel();
    channels.close();
  });

  const bytesOf = (channel: number): Buffer => Buffer.concat(received[channel]!);
  const exitCode = exitCodeOf(bytesOf(statusChannel).toString(), action);
  const result = { exitCode, stdout: bytesOf(stdoutChannel), stderr: bytesOf(stderrChannel) };
  return encoding === "buffer" ? result : asText(result);
}

function asText({ exitCode, stdout, stderr }: ExecResult<Buffer>): ExecResult {
  if (isUtf8(stdout) && isUtf8(stderr))
    return { exitCode, stdout: stdout.toString(), stderr: stderr.toString() };
  throw new TypeError(
    `The command has ended with exit code ${exitCode}, but its output is not UTF-8 text. Pass encoding: "buffer" to get the bytes`,
  );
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
