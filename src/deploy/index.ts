export { bundle } from "./bundle.ts";
export { chartOf } from "./chart/chart.ts";
export { typeScriptOf } from "./crd-types.ts";
export { defaultPorts, type Choices } from "./install.ts";
export { manifestsOf, remoteManifestsOf, toFiles, toStream } from "./manifests.ts";
export { earlierFiles, writeGenerated } from "./output-folder.ts";
export { referenceOf } from "./reference.ts";
