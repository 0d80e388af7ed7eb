export {
  checkOperator,
  runCheck,
  type CheckJob,
  type CheckOptions,
  type Finding,
} from "./check.ts";
export { underTest, type OperatorUnderTest } from "./operator-under-test.ts";
