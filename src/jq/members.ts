/**
 * A field, a string, a word, a number, an operator or any other character. A comment or a string
 * with an interpolation takes all the rest, and is captured by its first character.
 */
const token =
  /\.[A-Za-z_]\w*(?:\."[^"\\]*")*|"(?:[^"\\]|\\[^(])*"|(["#]).*|[A-Za-z_]\w*(?:::\w+)*|\d+|[=!<>|]=|\S/gs;
const field = /^\.([A-Za-z_]\w*)/;
/** What can neither look at its input nor give it back. */
const blind = /^(?:".+|\d+|and|or|true|false|null|[=!<>]=|[-+*/%<>?:,()[\]{}])$/s;

interface Level {
  readonly bracket: string;
  /** Whether the input at this point is still the whole object. After a pipe it is not. */
  hasObject: boolean;
  /** Whether it was when the bracket opened. */
  readonly hadObject: boolean;
}

/**
 * Names that include each member of an object that the filter can see. jq spends most of its time
 * on parsing, so it is given only those. `undefined` as soon as the object might be used in any way
 * but through a field: by `.`, a function, an assignment, or anything not known here.
 */
export function membersSeenBy(filter: string): string[] | undefined {
  const tokens = Array.from(filter.matchAll(token), ([text, opener]) => opener ?? text);
  const names = new Set<string>();
  const outer: Level[] = [];
  let level: Level = { bracket: "", hasObject: true, hadObject: true };
  let stageStart = 0;
  for (const [index, text] of tokens.entries()) {
    // Without knowing where a comment or an interpolation ends, brackets cannot be matched.
    if (text === "#" || text === '"') return undefined;
    const isTop = outer.length === 0;
    if (isTop && tokens[stageStart] === "select" && index > stageStart + 1) {
      // A leading `select(...) |` hands the object on to the next stage.
      if (text !== "|") return undefined;
      stageStart = index + 1;
    } else if (text === "|") {
      if (isTop) return [...names];
      level.hasObject = false;
    } else if (text === ":" || (text === "," && level.bracket === "{")) {
      level.hasObject = level.hadObject;
    } else if (level.hasObject && !(isTop && index === stageStart && text === "select")) {
      const name = field.exec(text)?.[1];
      const isKey =
        level.bracket === "{" && /^[{,]$/.test(tokens[index - 1]!) && /^["\w]/.test(text);
      // A key without a value is short for a field.
      if (isKey ? tokens[index + 1] !== ":" : name === undefined && !blind.test(text)) {
        return undefined;
      }
      if (name !== undefined) names.add(name);
    }
    if ("([{".includes(text)) {
      outer.push(level);
      level = { bracket: text, hasObject: level.hasObject, hadObject: level.hasObject };
    } else if (")]}".includes(text)) level = outer.pop() ?? level;
  }
  // An empty filter gives the object, and so does a `select` at the end.
  return stageStart === tokens.length || tokens[stageStart] === "select" ? undefined : [...names];
}
