// What only some users need is loaded at its first use. This file is CommonJS, because `require` is
// the one way to do that without waiting which a bundler can also follow.
exports.pino = () => require("pino");
exports.pinoPretty = () => require("pino-pretty");
exports.promClient = () => require("prom-client");
exports.yaml = () => require("js-yaml");
exports.regexParser = () => require("@eslint-community/regexpp");
exports.socks = () => require("socks");
exports.webSocket = () => require("ws");
exports.x509 = () => {
  require("reflect-metadata");
  return require("@peculiar/x509");
};
exports.debugPage = () => require("../../dist/debug-page.cjs");
exports.jqWorkerSource = () => require("../../dist/jq/worker-source.cjs");

exports.openTelemetry = () => {
  // It is optional, and bundlers take a `try` to mean that.
  try {
    return require("@opentelemetry/api");
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND") throw error;
    return undefined;
  }
};
