export {
  checkOperator,
  runCheck,
  type CheckJob,
  type CheckOptions,
  type Finding,
} from "./check.ts";
export { specimenOf, type Specimen } from "./specimen.ts";
