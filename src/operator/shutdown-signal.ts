/** A signal that fires on SIGTERM or SIGINT. A second one ends the process at once, as usual. */
export function shutdownSignal(): AbortSignal {
  const controller = new AbortController();
  const onSignal = (): void => {
    process.off("SIGTERM", onSignal).off("SIGINT", onSignal);
    controller.abort();
  };
  process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  return controller.signal;
}
