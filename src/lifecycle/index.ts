export { ServiceGroup } from "./group.ts";
export type { Deadline } from "./lifetime.ts";
export type { Page, PageRequest, PageResponse } from "./page.ts";
export { Registry } from "./registry.ts";
export {
  inBackground,
  type HealthCheck,
  type Probe,
  type RunningService,
  type Service,
  type ServiceHandle,
  type Stage,
} from "./service.ts";
