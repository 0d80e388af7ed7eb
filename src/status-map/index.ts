export * from "./status-map.ts";
