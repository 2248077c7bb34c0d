// What the views share: data, the state in the URL, filters and formatting.
// Text reaches the page only through `el`, which never parses it.

const loaded = new Map();

export function load(path) {
  if (!loaded.has(path)) {
    // Pages caches for minutes; an index and series from different publications would disagree.
    loaded.set(path, fetch(`data/${path}`, { cache: "no-cache" }).then((response) => {
      if (!response.ok) throw new Error(`data/${path}: ${response.status} ${response.statusText}`);
      return response.json();
    }));
  }
  return loaded.get(path);
}

export const index = await load("index.json");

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

/** Runs `draw(filters)` now and whenever the URL changes, and shows the nodes that it returns. */
export function show(draw) {
  const form = document.getElementById("filters");
  let latest;
  async function update() {
    const filters = (latest = new Filters(update));
    const nodes = await draw(filters).catch((error) => empty(`Could not load this view. ${error.message}`));
    if (filters !== latest) return;
    const focused = form.contains(document.activeElement) && document.activeElement.name;
    form.replaceChildren(...filters.nodes);
    if (focused) form.elements.namedItem(focused)?.focus();
    for (const chart of document.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
    document.getElementById("view").replaceChildren(el("div", {}, nodes));
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("popstate", update);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
  update();
}

class Filters {
  query = new URLSearchParams(location.search);
  nodes = [];

  constructor(update) {
    this.update = update;
  }

  /** Adds a drop-down of [value, text] options; returns the one the URL names, or `fallback`. */
  choose(name, label, options, fallback = options[0][0]) {
    const asked = this.query.get(name);
    const value = options.some(([value]) => value === asked) ? asked : fallback;
    const select = el("select", { name }, options.map(([value, text]) => el("option", { value }, text ?? value)));
    select.value = value;
    // The URL that the next change writes must name what is shown, whatever is measured later.
    if (value) this.query.set(name, value);
    else this.query.delete(name);
    select.addEventListener("change", () => {
      if (select.value) this.query.set(name, select.value);
      else this.query.delete(name);
      history.pushState(null, "", `?${this.query}`);
      this.update();
    });
    if (options.length > 1 || name === "machine") this.nodes.push(el("label", {}, label, select));
    return value;
  }

  source(sources) {
    const name = this.choose("machine", "Machine", sources.map(({ name }) => [name]));
    return sources.find((source) => source.name === name);
  }

  /** Keeps the cases that have the chosen value, or none at all. */
  narrow(cases, name, label, valueOf) {
    const values = sorted(unique(cases.map(valueOf).filter((value) => value !== undefined)));
    const options = values.length > 1 ? [["", "All"], ...values.map((value) => [value])] : [[""]];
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

export function figure(value, unit) {
  if (unit === "seconds") {
    const scale = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]].find(([least]) => value >= least) ?? [1e-9, "ns"];
    [value, unit] = [value / scale[0], scale[1]];
  }
  const digits = Math.abs(value) >= 100 ? Math.round(value).toLocaleString("en") : value.toPrecision(3);
  return unit === "%" ? `${value.toFixed(1)}%` : `${digits}\u00a0${unit}`;
}

/** A ratio of times in words. */
export function amount(ratio, unit) {
  const factor = Math.max(ratio, 1 / ratio);
  const size = factor >= 1.95 ? `${factor.toFixed(1)}×` : `${Math.round(100 * (factor - 1))}%`;
  const [worse, better] = /(seconds|\/s)$/.test(unit) ? ["slower", "faster"] : ["worse", "better"];
  return size === "0%" ? "same" : `${size} ${ratio > 1 ? worse : better}`;
}

export const timeRatio = (benchmark, base, head) => (benchmark.higher_is_better ? base / head : head / base);
export const short = (commit) => commit.hash.slice(0, 8);

export function commitUrl(commit, source) {
  if (index.commit_url) return index.commit_url + commit.hash;
  return `compare.html?${new URLSearchParams({ machine: source.name, head: commit.hash })}`;
}

export const commitLink = (commit, source) => el("a.hash", { href: commitUrl(commit, source) }, short(commit));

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
