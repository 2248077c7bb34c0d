// What the views share: data, the state in the URL, filters and formatting.
// Text reaches the page only through `el`, which never parses it.

const loaded = new Map();

export async function load(path) {
  if (!loaded.has(path)) {
    // Pages caches for minutes; an index and series from different publications would disagree.
    const response = await fetch(`data/${path}`, { cache: "no-cache" });
    if (!response.ok) throw new Error(`data/${path}: ${response.status} ${response.statusText}`);
    loaded.set(path, await response.json());
  }
  return loaded.get(path);
}

export let index;

export function el(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const empty = (text) => el("p.card.empty", {}, text);
export const unique = (values) => [...new Set(values)];
export const groups = (items, key) => [...Map.groupBy(items, key)];

// It names all that is shown, whatever is measured later.
const address = (chosen) => `?${new URLSearchParams(Object.entries(chosen).filter(([, value]) => value))}`;

/** Runs `draw(filters)` now and whenever the URL changes, and shows the nodes that it returns. */
export function show(draw) {
  const form = document.getElementById("filters");
  let latest;
  async function update(event) {
    const filters = (latest = new Filters());
    let nodes;
    try {
      index = await load("index.json");
      nodes = index.sources.length ? await draw(filters) : empty("There are no results yet.");
    } catch (error) {
      const retry = el("button.button", {}, "Try again");
      retry.addEventListener("click", update);
      nodes = empty([`Could not load this view. ${error.message} `, retry]);
    }
    if (filters !== latest) return;
    // The list in use stays where it is: a new one would forget the letters typed so far.
    const kept = form.querySelector("label:focus-within");
    const at = filters.nodes.findIndex((node) => node.isEqualNode(kept));
    if (at < 0) form.replaceChildren(...filters.nodes);
    else {
      kept.control.value = filters.nodes[at].control.value;
      for (const other of [...form.children]) if (other !== kept) other.remove();
      kept.before(...filters.nodes.slice(0, at));
      kept.after(...filters.nodes.slice(at + 1));
    }
    for (const chart of document.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
    // After a choice in one list, what no longer applies in the others is dropped without a word.
    if (event?.type === "change") history.replaceState(null, "", address(filters.chosen));
    const problems = (event?.type === "change" ? [] : filters.problems()).map((text) => el("p.problem.warn", { role: "alert" }, text));
    document.getElementById("view").replaceChildren(el("div", {}, problems, nodes));
  }
  form.addEventListener("change", (event) => {
    history.pushState(null, "", address({ ...Object.fromEntries(latest.query), ...latest.chosen, [event.target.name]: event.target.value }));
    update(event);
  });
  addEventListener("popstate", update);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => update());
  update();
}

class Filters {
  query = new URLSearchParams(location.search);
  chosen = {};
  nodes = [];

  /** Adds a drop-down of [value, text] options; returns the one the URL names, or `fallback`. */
  choose(name, label, options, fallback = options[0][0]) {
    const value = options.some(([value]) => value === this.query.get(name)) ? this.query.get(name) : fallback;
    const select = el("select", { name }, options.map(([value, text]) => el("option", { value }, text ?? value)));
    select.value = this.chosen[name] = value;
    if (options.length > 1 || name === "machine") this.nodes.push(el("label", {}, label, select));
    return value;
  }

  /** What the URL asks for, and the view does not show. */
  problems() {
    if (!this.nodes.length) return [];
    return [...this.query].filter(([name, value]) => value && this.chosen[name] !== value).map(([name, value]) =>
      name in this.chosen ? `No ${name.replace(/^p\./, "")} “${value}” has been measured here, so the view below is another one.`
        : `This view has no filter “${name}”.`);
  }

  source(sources, ...more) {
    const options = sources.map(({ name, stale }) => [name, stale ? `${name} (stale)` : name]);
    const name = this.choose("machine", "Machine", [...options, ...more]);
    return sources.find((source) => source.name === name);
  }

  /** Keeps the cases that have the chosen value, or none at all. */
  narrow(cases, name, label, valueOf) {
    const values = sorted(unique(cases.map(valueOf).filter((value) => value !== undefined)));
    const options = values.length > 1 ? [["", "All"], ...values.map((value) => [value])]
      : [[values.find((value) => value === this.query.get(name)) ?? ""]];
    const chosen = this.choose(name, label, options);
    return cases.filter((item) => !chosen || (valueOf(item) ?? chosen) === chosen);
  }

  axes(cases, axes = unique(cases.flatMap((item) => Object.keys(item.parameters)))) {
    for (const axis of axes) {
      const label = axis === "backend" ? "Back end" : axis[0].toUpperCase() + axis.slice(1);
      cases = this.narrow(cases, `p.${axis}`, label, (item) => item.parameters[axis]);
    }
    return cases;
  }
}

/** The number that a parameter such as 32Mi stands for; NaN for any other text. */
export function count(text) {
  const [, digits, prefix] = /^(\d+(?:\.\d+)?)(?:([KMG])i)?$/.exec(text) ?? [];
  return digits * 1024 ** (prefix ? 1 + "KMG".indexOf(prefix) : 0);
}

export function sorted(values) {
  return values.every((value) => count(value) >= 0) ? values.toSorted((a, b) => count(a) - count(b)) : values;
}

export const varying = (cases, axes = Object.keys(cases[0].parameters)) =>
  axes.filter((axis) => unique(cases.map((item) => item.parameters[axis])).length > 1);

export function label(item, axes) {
  const named = (axis, value) => (count(value) >= 0 ? `${axis} ${value}` : value);
  return axes.map((axis) => named(axis, item.parameters[axis])).join(" · ");
}

export const title = (benchmark) => benchmark.replace(".track_bandwidth", "");

const PREFIXED = {
  seconds: [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]],
  bytes: [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]],
};

/** As the tracker's reports write it. */
export function figure(value, unit) {
  const steps = PREFIXED[unit] ?? [[1, unit === "unit" ? "" : unit]];
  const [size, name] = steps.find(([least]) => Math.abs(value) >= least) ?? steps.at(-1);
  const isWhole = Math.abs(value / size) >= 1000 || (["", "B"].includes(name) && Number.isInteger(value));
  return `${isWhole ? Math.round(value / size) : (value / size).toPrecision(4)} ${name}`.trim();
}

/** A ratio of times in words. */
export function amount(ratio, benchmark) {
  const factor = Math.max(ratio, 1 / ratio);
  return `${factor >= 1.95 ? `${factor.toFixed(1)}×` : `${Math.round(100 * (factor - 1))}%`} ${benchmark.words[+(ratio < 1)]}`;
}

/** The corner of a case's level that holds at a position; -1 before the first. */
export const cornerAt = (level, position) => level.position.findLastIndex((x) => x <= position);

export const timeRatio = (benchmark, base, head) => (benchmark.higher_is_better ? base / head : head / base);
export const short = (commit) => commit.hash.slice(0, 8);

export function commitLink(commit, source) {
  const comparison = `compare.html?${new URLSearchParams({ machine: source.name, head: commit.hash })}`;
  return el("a.hash", { href: index.commit_url ? index.commit_url + commit.hash : comparison }, short(commit));
}

export function caseLink(item, source) {
  const { family } = index.benchmarks[item.benchmark];
  const query = new URLSearchParams({ machine: source.name, family, benchmark: item.benchmark });
  const parameters = Object.entries(item.parameters);
  for (const [axis, value] of parameters) query.set(`p.${axis}`, value);
  return el("a.case", { href: `history.html?${query}` }, el("b", {}, title(item.benchmark)),
    parameters.map(([axis, value]) => [" ", el("span", { title: axis }, value)]));
}

/** Labelled bars to one scale, under a heading and a verdict. The first is the subject. */
export function race(heading, verdict, entries, unit) {
  const longest = Math.max(...entries.map(([, value]) => value));
  const bars = entries.map(([name, value], position) =>
    el("div.meter", {}, el("span", {}, name),
      el("span.rail", {}, el(`i.fill.${position ? "theirs" : "ours"}`, { style: `width: ${(100 * value) / longest}%` })),
      el("span.figures", {}, figure(value, unit))));
  return el("div.race", {}, el("div", {}, heading, verdict), bars);
}
