export { Flow } from "./flow.ts";
export { HttpTransport } from "./http-transport.ts";
export { LeanPool } from "./lean-pool.ts";
export { loadProxyDial } from "./proxy-dial.ts";
export type { SocketPoolClass } from "./socket-pool.ts";
export {
  TransportFailure,
  type BodySink,
  type Lane,
  type Transport,
  type TransportResponse,
} from "./transport.ts";
export type { Dial } from "./dial.ts";
