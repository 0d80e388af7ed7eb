import { Namespace } from "keelson/kinds";

/** Whether the server's etcd is new enough for streaming lists, as 3.4.16 is not. */
export async function streamsLists(client) {
  const stopping = new AbortController();
  const watching = client.collection({ kind: Namespace }).watch({
    timeoutSeconds: 30,
    signal: stopping.signal,
    onOpen() {},
    onFrame: (type) => type === "BOOKMARK" && stopping.abort(),
  });
  return watching.catch(() => {}).then(() => stopping.signal.aborted);
}
