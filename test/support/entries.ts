import { ConfigMap } from "keelson/kinds";
import { EntryFactory } from "../../src/cache/storage/entry-factory.ts";
import { JsonCursor } from "../../src/json/json-cursor.ts";
import { RawObject } from "../../src/json/raw-object.ts";

export const rawOf = (object) => new RawObject(new JsonCursor(Buffer.from(JSON.stringify(object))));

const factory = new EntryFactory(ConfigMap, {});
export const entryOf = (metadata, data) =>
  factory.fromObject({ metadata: { uid: metadata.name, resourceVersion: "1", ...metadata }, data });
