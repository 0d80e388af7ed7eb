export { crdsOf, toCrd } from "./crd.ts";
export {
  defineResource,
  isResource,
  validate,
  type Resource,
  type Validation,
} from "./define-resource.ts";
