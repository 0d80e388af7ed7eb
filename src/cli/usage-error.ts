/** The command line is wrong, which has an exit code of its own. */
export class UsageError extends Error {}
