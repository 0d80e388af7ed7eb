// Checks the Pods of the current context's namespace: npx tsx examples/policy-checker/main.ts
import { connect, shutdownSignal } from "keelson";
import { checkPolicy } from "./checker.ts";

await checkPolicy(await connect(), shutdownSignal());
