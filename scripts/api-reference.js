// Makes docs/api.md from the TSDoc of the public API, as API Extractor has read it.

const introduction = `# API reference

Use this page to look up an option, its default or a signature. The other pages of the [manual](README.md) explain when you need each.
It is generated from the TSDoc, which your editor also shows.

\`keelson/kinds\` has [the built-in kinds and their nested types](resources.md#use-a-built-in-kind), and \`keelson/zod\` has
[their schemas](resources.md#embed-a-built-in-type). Both follow Kubernetes' own API reference, and are not listed here.`;

function proseOf({ docComment = "" }) {
  return docComment
    .replace(/^\/\*\*|\*\/\s*$|^ *\*(?!\/) ?/gm, "")
    .replace(/\s+/g, " ")
    .trim();
}

function codeOf({ excerptTokens }) {
  return excerptTokens
    .map(({ text }) => text)
    .join("")
    .replace(/\/\*\*.*?\*\/|_2\b/gs, "")
    .replace(/\b(export|declare|readonly) |import\(".*?"\)\.|\bthis: void(, )?/g, "")
    .replace(/(\?: [^;]*?|\}) \| undefined(?=;)/g, "$1")
    .replace(/\s+/g, " ")
    .replace(/; (?=\}|$)|;$/g, " ")
    .trim();
}

/** The fields of a type that is written inline have TSDoc of their own. */
function fieldsOf({ excerptTokens }) {
  const text = excerptTokens.map((token) => token.text).join("");
  return [...text.matchAll(/(\/\*\*.*?\*\/)\s*(?:readonly )?(\w+)/gs)].map(
    ([, docComment, name]) => `\`${name}\`: ${proseOf({ docComment })}`,
  );
}

function sectionOf(item) {
  const members = (item.members ?? []).map((member) => {
    const nested = fieldsOf(member)
      .map((line) => `\n  - ${line}`)
      .join("");
    return `- \`\` ${codeOf(member)} \`\`${proseOf(member) && `<br>${proseOf(member)}`}${nested}`;
  });
  const list = [...members, ...fieldsOf(item).map((line) => `- ${line}`)].join("\n");
  return [`### ${item.name}`, proseOf(item), `\`\` ${codeOf(item)} \`\``, list]
    .filter(Boolean)
    .join("\n\n");
}

/** `entries` has the items of each entry point, and the names that it exports. An export without TSDoc is an error. */
export function apiReference(entries) {
  const exported = entries.flatMap(({ title, items, names }) =>
    items.filter(({ name }) => names.has(name)).map((item) => ({ title, item })),
  );
  const bare = exported.filter(
    ({ item }) => proseOf(item) === "" && (item.overloadIndex ?? 1) === 1,
  );
  if (bare.length > 0)
    throw new Error(`Give these exports TSDoc: ${bare.map(({ item }) => item.name).join(", ")}`);

  const sections = (items) =>
    items.toSorted((a, b) => a.name.localeCompare(b.name, "en")).map(sectionOf);
  return [
    introduction,
    ...entries.flatMap(({ title }) => [
      `## ${title}`,
      ...sections(exported.filter((each) => each.title === title).map(({ item }) => item)),
    ]),
  ]
    .join("\n\n")
    .replace(/`` ([^`]*?) ``/g, "`$1`");
}
