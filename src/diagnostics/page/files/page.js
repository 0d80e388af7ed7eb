// Text from the cluster only ever becomes a text node, never markup.
const byId = (id) => document.getElementById(id);
const tones = {
  good: ["idle", "success", "ready", "running"],
  bad: ["failing", "failed", "error", "Warning", "offline"],
  wait: ["queued", "scheduled", "requeue", "requeue_after", "progressing", "starting"],
};
const toneOf = (word) => Object.keys(tones).find((tone) => tones[tone].includes(word)) ?? "";
const maxNodes = 12;
let page = 0;

function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(name), { className: classes.join(" ") });
  made.append(...children.filter(Boolean));
  return made;
}

const tag = (text, tone = toneOf(text)) => element(`span.tag.${tone}`, text);
const dim = (text) => element("span.dim", text);

function conditionTag({ type, status }) {
  const tone = type !== "Ready" ? "" : status === "True" ? "good" : "bad";
  return tag(status === "True" ? String(type) : `${type}: ${status}`, tone);
}

function row({ controller, kind, key, state, conditions }) {
  const link = element(
    "a",
    element("div", key),
    element("div.row", dim(kind), tag(state), ...conditions.slice(0, 3).map(conditionTag)),
  );
  link.href = `#${new URLSearchParams({ controller, key })}`;
  if (link.hash === location.hash) link.setAttribute("aria-current", "true");
  return link;
}

/** Curves from the middle of one edge to evenly spaced nodes on the other. */
function edges(count, { isLeft }) {
  const create = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);
  const svg = create("svg");
  const path = create("path");
  const [near, far] = isLeft ? [100, 0] : [0, 100];
  const heights = Array.from({ length: count }, (_, index) => (100 * (index + 0.5)) / count);
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", heights.map((y) => `M${near} 50C50 50 50 ${y} ${far} ${y}`).join(""));
  svg.append(path);
  return svg;
}

function graph({ kind, key, runs, children, childCount }) {
  const node = ({ object, state }) =>
    Object.assign(
      element(`div.node.${toneOf(state)}`, object.replace(` ${key.replace(/[^/]*$/, "")}`, " ")),
      {
        title: [object, state].filter(Boolean).join(": "),
      },
    );
  const side = (items, total, none) => {
    const nodes = items.slice(0, maxNodes).map(node);
    if (total > maxNodes) nodes.push(node({ object: `and ${total - maxNodes} more` }));
    return [element("div.side", ...(total > 0 ? nodes : [dim(none)])), nodes.length];
  };
  const reads = (runs[0]?.reads ?? []).map((object) => ({ object }));
  const [left, leftCount] = side(reads, reads.length, "It read nothing");
  const [right, rightCount] = side(children, childCount, "It has no children");
  return element(
    "div.graph",
    left,
    edges(leftCount, { isLeft: true }),
    node({ object: `${kind} ${key}` }),
    edges(rightCount, { isLeft: false }),
    right,
  );
}

function timeline({ runs, events }) {
  const entry = (at, word, heading, ...details) => ({
    at,
    item: element(
      `li.${toneOf(word)}`,
      element("div.row", dim(new Date(at).toLocaleTimeString()), ...heading),
      ...details,
    ),
  });
  const ofRun = ({ startedAt, result, durationMs, triggers, writes, error }) => {
    const why = triggers
      .map(({ type, source }) => (source ? `${type} ${source}` : type))
      .join(", ");
    const lines = writes.map(({ verb, object, paths }) =>
      element("div", element("code", `${verb} ${object} `, dim(paths.join(", ")))),
    );
    return entry(
      startedAt,
      result,
      [tag(result), `Run, for ${why}`, dim(`${Math.round(durationMs)} ms`)],
      ...lines,
      error && element("p.error", error),
    );
  };
  const ofEvent = ({ at, type, reason, message }) =>
    entry(at, type, [tag(`Event ${reason}`, toneOf(type)), message]);
  const entries = [...runs.map(ofRun), ...events.map(ofEvent)].toSorted((a, b) =>
    b.at.localeCompare(a.at),
  );
  return entries.length > 0
    ? element("ol", ...entries.map(({ item }) => item))
    : dim("No recent run");
}

function detail(object) {
  if (object === null) return [dim(location.hash ? "This object is gone" : "Choose an object")];
  const conditions = object.conditions.map((each) =>
    element("div.row", conditionTag(each), each.reason, dim(each.message)),
  );
  return [
    element(
      "div.row",
      element("h2", object.key),
      dim(object.kind),
      tag(object.state),
      object.holder && dim(`on ${object.holder}`),
    ),
    element("h3", "Conditions"),
    ...(conditions.length > 0 ? conditions : [dim("None")]),
    element("h3", "What it reads, and its children"),
    graph(object),
    element("h3", "Runs and Events"),
    timeline(object),
  ];
}

/** Nothing is redrawn unless it has changed, so that a selection and the focus stay. */
const drawn = new Map();
function draw(id, data, render) {
  const text = JSON.stringify([data, location.hash]);
  if (drawn.get(id) !== text) byId(id).replaceChildren(...render(data));
  drawn.set(id, text);
}

let latest = 0;
async function refresh() {
  const turn = ++latest;
  const get = async (path) => (await fetch(path)).json();
  try {
    const query = new URLSearchParams({ filter: byId("filter").value, page });
    const [{ operator, rows, total, pageSize }, object] = await Promise.all([
      get(`objects?${query}`),
      get(`object?${location.hash.slice(1)}`),
    ]);
    if (turn !== latest) return;
    if (!location.hash && rows.length > 0) location.replace(row(rows[0]).hash);
    document.title = operator.name;
    byId("name").textContent = operator.name;
    draw("phase", operator, () => [
      tag(operator.phase),
      operator.isReady ? "" : tag("not ready", "bad"),
    ]);
    draw("objects", rows, () => rows.map(row));
    draw("detail", object, detail);
    byId("count").textContent =
      rows.length > 0
        ? `${page * pageSize + 1}–${page * pageSize + rows.length} of ${total}`
        : "No objects";
    byId("previous").disabled = page === 0;
    byId("next").disabled = (page + 1) * pageSize >= total;
  } catch {
    draw("phase", "offline", () => [tag("offline")]);
  }
}

function turnTo(number) {
  page = number;
  byId("objects").scrollTop = 0;
  void refresh();
}

byId("filter").addEventListener("input", () => turnTo(0));
byId("previous").addEventListener("click", () => turnTo(page - 1));
byId("next").addEventListener("click", () => turnTo(page + 1));
addEventListener("hashchange", () => void refresh());
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1_000));
}
