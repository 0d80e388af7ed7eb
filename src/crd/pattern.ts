import type { AST } from "@eslint-community/regexpp";
import * as dependencies from "#dependencies";

/** RE2 refuses repeats whose counts multiply to more than this. */
const maxRepeats = 1_000;

/**
 * Whether Go's RE2, with which the server checks patterns, compiles this one and accepts all the
 * text that JavaScript does. Any other is left to the operator's own validation, like a refinement.
 */
export function fitsRe2(pattern: string): boolean {
  // Escapes that RE2 lacks or reads otherwise, POSIX classes, and halves of surrogate pairs.
  const withoutEscapes = pattern.replace(/\\[dDwWsSbBfnrtv -/:-@[-`{-~]|\\x[\da-fA-F]{2}/g, "e");
  if (/\\|\(\?[^:]|\[:|[{,]0\d|[\ud800-\udfff]/.test(withoutEscapes)) return false;
  const { RegExpParser } = dependencies.regexParser();
  try {
    return fits(new RegExpParser().parsePattern(pattern), { most: 1, least: 1 });
  } catch {
    return false;
  }
}

/** `most` and `least` are how often the quantifiers around the node repeat it. */
function fits(node: AST.Node, { most, least }: { most: number; least: number }): boolean {
  // oxlint-disable-next-line typescript/switch-exhaustiveness-check -- The others mean the same in RE2.
  switch (node.type) {
    case "Pattern":
    case "Group":
    case "CapturingGroup":
      return node.alternatives.every((each) => fits(each, { most, least }));
    case "Alternative": {
      // JavaScript can match one emoji with two wide atoms, where RE2 sees one character.
      const wide = node.elements.map(isWide);
      if (wide.some((is, index) => is && wide[index + 1])) return false;
      if (least > 1 && wide.length > 0 && wide[0] && wide.at(-1)) return false;
      return node.elements.every((each) => fits(each, { most, least }));
    }
    case "Quantifier": {
      const count = most * Math.max(1, node.max === Infinity ? node.min : node.max);
      if (count > maxRepeats || (node.min > 1 && isWide(node.element))) return false;
      return fits(node.element, { most: count, least: least * node.min });
    }
    case "CharacterClass":
      return (
        node.elements.length > 0 &&
        !/\\b|-\\[dws]/i.test(node.raw) &&
        node.elements.every(
          (each) =>
            each.type !== "CharacterSet" || each.kind !== "space" || each.negate !== node.negate,
        )
      );
    // JavaScript's `\s` takes more than RE2's.
    case "CharacterSet":
      return node.kind !== "space" || node.negate;
    default:
      return true;
  }
}

/** Whether it must match something, and takes characters outside the Basic Multilingual Plane. */
function isWide(node: AST.Element): boolean {
  if (node.type === "Quantifier") return node.min > 0 && isWide(node.element);
  if (node.type === "CharacterSet") return node.kind === "any" || node.negate;
  if (node.type === "CharacterClass") return node.negate || /\\[DWS]/.test(node.raw);
  if (node.type !== "Group" && node.type !== "CapturingGroup") return false;
  return node.alternatives.some(({ elements }) => elements.length === 1 && isWide(elements[0]!));
}
