export { keepMigrated } from "./lazy.ts";
