export function pino(): typeof import("pino");
export function pinoPretty(): typeof import("pino-pretty");
export function promClient(): typeof import("prom-client");
export function yamlReader(): typeof import("js-yaml");
export function yamlWriter(): typeof import("yaml");
export function regexParser(): typeof import("@eslint-community/regexpp");
export function webSocket(): unknown;
export function jqWorkerSource(): string;
export function openTelemetry(): typeof import("@opentelemetry/api") | undefined;
