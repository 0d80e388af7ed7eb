export { ListReader, WatchReader } from "./body-readers.ts";
export { ExactNumbers } from "./exact-numbers.ts";
export { JsonCursor, MalformedJson, parseText } from "./json-cursor.ts";
export { RawObject } from "./raw-object.ts";
export { RoundedIntegerError, RoundedIntegers } from "./rounded-integers.ts";
