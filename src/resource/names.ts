const label = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const namePart = /^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$/;

export function isDnsLabel(text: string): boolean {
  return text.length <= 63 && label.test(text);
}

export function isSubdomain(text: string): boolean {
  return text.length <= 253 && text.split(".").every((part) => label.test(part));
}

export function isLabelValue(text: string): boolean {
  return text === "" || (text.length <= 63 && namePart.test(text));
}

/** The form of label keys, finalizers and component names: `name` or `example.com/name`. */
export function isQualifiedName(text: string): boolean {
  const slash = text.indexOf("/");
  const name = text.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash < 0 || isSubdomain(text.slice(0, slash)));
}

/** Kinds have stricter rules of their own. This one keeps a name within one path segment. */
function isPathSegment(text: string): boolean {
  return text.length <= 1_024 && !/^\.{0,2}$|[/%]|\p{Surrogate}/u.test(text);
}

function checker(isValid: (text: string) => boolean, rule: string) {
  return (value: unknown, what: string): string => {
    if (typeof value === "string" && isValid(value)) return value;
    if (value === undefined) throw new TypeError(`${what} is required`);
    const shown = typeof value === "string" ? JSON.stringify(value.slice(0, 300)) : typeof value;
    throw new TypeError(`${what} is not valid: ${shown}. It must be ${rule}`);
  };
}

export const checkName = checker(
  isPathSegment,
  'text of 1 to 1,024 characters without "/" or "%", and not "." or ".."',
);

export const checkDnsLabel = checker(
  isDnsLabel,
  'up to 63 lowercase letters, digits and "-", with a letter or digit at each end',
);

export const checkSubdomain = checker(
  isSubdomain,
  'up to 253 lowercase letters, digits, "-" and ".", with a letter or digit at each end',
);

export const checkQualifiedName = checker(
  isQualifiedName,
  'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end, ' +
    'optionally after a prefix like "example.com/"',
);

export const checkLabelValue = checker(
  isLabelValue,
  'text: empty, or up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end',
);

/** A Service's name must begin with a letter, and may have 63 characters. */
export function serviceName(operator: string, role: "webhook" | "metrics"): string {
  return `${operator.replace(/^\d/, "x$&").slice(0, 55)}-${role}`;
}
