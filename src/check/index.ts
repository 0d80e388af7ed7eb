export {
  checkOperator,
  runCheck,
  type CheckJob,
  type CheckOptions,
  type CheckReport,
  type CheckResult,
} from "./check.ts";
export { foreignOperator } from "./operators/foreign.ts";
export { underTest } from "./operators/keelson.ts";
export type { OperatorUnderTest } from "./operators/operator-under-test.ts";
export {
  brokenInvariant,
  checkSettings,
  parseIgnore,
  settingNames,
  type CheckSettings,
} from "./options.ts";
export type { Finding } from "./report/findings.ts";
