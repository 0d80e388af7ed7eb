/** A plain path, alone or piped into the rest of a filter. `|=` is an update, and no pipe. */
const leadingPath =
  /^\s*\.([A-Za-z_]\w*)(?:\.[A-Za-z_]\w*|\[\d*\]|\["[^"\\]*"\]|\?)*\s*(?:$|\|(?!=))/;

/**
 * The one member of an object that the filter can see, if that is plain from how it begins. jq
 * spends most of its time on parsing, so it is then given only that member.
 */
export function soleMemberOf(filter: string): string | undefined {
  return leadingPath.exec(filter)?.[1];
}
