export interface AnswerHeaders {
  isGzip: boolean;
  retryAfter: string | undefined;
  readonly warnings: string[];
}

/** The few headers that matter, from names and values in turn. Node's map of all is dearer. */
export function readHeaders(raw: readonly string[]): AnswerHeaders {
  const found: AnswerHeaders = { isGzip: false, retryAfter: undefined, warnings: [] };
  for (let index = 0; index < raw.length; index += 2) {
    const name = raw[index]!;
    const value = raw[index + 1]!;
    if (isNamed(name, "content-encoding")) found.isGzip = value === "gzip";
    else if (isNamed(name, "retry-after")) found.retryAfter ??= value;
    else if (isNamed(name, "warning")) found.warnings.push(value);
  }
  return found;
}

function isNamed(name: string, lowerCase: string): boolean {
  return name.length === lowerCase.length && name.toLowerCase() === lowerCase;
}
