import { commitLink, cornerAt, el, figure, groups, index, label, load, short, show, title, unique, varying } from "./page.js";
import { chart, colour, facets, faded, legend, plain, theme, valueAxis } from "./chart.js";

const EVIDENCE = { paired: "confirmed", drift: "confirmed drift", unconfirmed: "unconfirmed" };
const NOTES_SHOWN = 4;
// No machine is called this, since its name is a folder's.
const ALL = "*";

show(async (filters) => {
  const one = filters.source(index.sources, ...(index.sources.length > 1 ? [[ALL, "All machines"]] : []));
  const sources = one ? [one] : index.sources;
  const families = unique(sources.flatMap((source) => Object.keys(source.families)));
  const isControl = (family) => Object.values(index.benchmarks).some((b) => b.family === family && b.control);
  const family = filters.choose("family", "Family", families.map((name) => [name]), families.find((name) => !isControl(name)));
  let cases = (await Promise.all(sources.filter((source) => source.families[family]).map(async (source) =>
    (await load(source.families[family])).cases.map((item) => ({ ...item, source }))))).flat();
  const names = unique(cases.map((item) => item.benchmark));
  const options = names.map((name) => [name, title(name).replace(`${family}.`, "") + (index.benchmarks[name].retired ? " (retired)" : "")]);
  const benchmark = filters.choose("benchmark", "Benchmark", names.length > 1 ? [["", "All"], ...options] : options);
  cases = filters.axes(cases.filter((item) => !benchmark || item.benchmark === benchmark));
  const positions = ascending(sources.flatMap((source) => source.positions));
  const spans = [30, 100, 300].filter((span) => span < positions.length);
  const last = filters.choose("last", "Commits", [["", "All"], ...spans.map((span) => [`${span}`, `Last ${span}`])]);

  // The machine is the last axis, so that a case's machines end up in one chart.
  if (!one) cases = cases.map((item) => ({ ...item, parameters: { ...item.parameters, [ALL]: item.source.name } }));
  const panels = groups(cases, (item) => item.benchmark)
    .flatMap(([, own]) => facets(own, Object.keys(own[0].parameters)))
    .map((part) => panel(part, last ? positions.at(-last) : 0));
  return [
    el("p.about", {}, "The line is the level, with its 95% interval as a band; the faint points are single runs. ",
      "Dotted lines mark a new method, driver or package. Click a point, or use the arrow keys, for its value and commit."),
    el("div.grid", {}, panels),
  ];
});

const ascending = (values) => unique(values).sort((a, b) => a - b);
const day = (commit) => new Date(commit.time * 1000).toISOString().slice(0, 10);

function tone(change) {
  if (change.evidence === "unconfirmed") return "warn";
  return { gain: "good", open: "bad" }[change.state] ?? "muted";
}

function lineOf(item, name, from) {
  const { level, source } = item;
  const since = (entries) => Object.entries(entries).map(([x, text]) => [+x, text]).filter(([x]) => x >= from);
  const points = item.position.map((x, at) => {
    const corner = x in item.failed || x > level.position.at(-1) ? -1 : cornerAt(level, x);
    const [y, low, high] = [level.value, level.low, level.high].map((column) => column[corner] ?? null);
    return { x, y, low, high, measured: item.value[at], failed: x in item.failed };
  });
  return {
    name, source,
    points: points.filter((point) => point.x >= from),
    changes: item.changes.filter((change) => change.end >= from),
    failed: since(item.failed),
    marks: [...since(item.methods).map(([x, text]) => [x, "new method", text]), ...since(source.upgrades).map(([x, text]) => [x, "new versions", text])],
  };
}

function reading({ y, measured, failed }, unit) {
  if (failed) return "failed";
  return [y !== null && figure(y, unit), measured !== null && `(this run: ${figure(measured, unit)})`].filter(Boolean).join(" ");
}

function panel(cases, from) {
  const benchmark = index.benchmarks[cases[0].benchmark];
  const free = varying(cases);
  const fixed = label(cases[0], Object.keys(cases[0].parameters).filter((axis) => !free.includes(axis)));
  const lines = cases.map((item) => lineOf(item, label(item, free), from));
  const xs = ascending(lines.flatMap((line) => line.points.map((point) => point.x)));
  const heading = title(cases[0].benchmark);
  const readout = el("output");
  let at = xs.length;
  function select(next) {
    at = Math.max(0, Math.min(xs.length - 1, next));
    const commit = index.commits[xs[at]];
    readout.replaceChildren(el("div", {}, commitLink(commit, lines[0].source), " ", commit.subject, lines.map(({ name, points }) =>
      points.filter(({ x }) => x === xs[at]).map((point) => el("div", {}, `${name} ${reading(point, benchmark.unit)}`)))));
  }
  const picture = chart(`History of ${heading} ${fixed}`, () => plot(lines, xs, benchmark.unit), (node) =>
    node.on("plotly_click", ({ points }) => select(xs.indexOf(points[0].x))));
  picture.tabIndex = 0;
  picture.setAttribute("role", "application");
  picture.addEventListener("keydown", (event) => {
    if (event.key === "Enter") readout.querySelector("a")?.click();
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || !xs.length) return;
    event.preventDefault();
    select(at + step);
  });
  return el("article.card.panel", {},
    el("h3", {}, heading, " ", benchmark.retired && el("span.tag", {}, "retired")),
    el("small", {}, [fixed, `${benchmark.higher_is_better ? "higher" : "lower"} is better`].filter(Boolean).join(" · ")),
    legend(lines.map((line) => line.name)), picture, readout, notes(lines));
}

function plot(lines, xs, unit) {
  const values = lines.flatMap((line) => line.points.flatMap((point) => [point.y, point.measured])).filter((y) => y !== null);
  const floor = values.length ? values.reduce((a, b) => Math.min(a, b)) : 1;
  const [below, above, shapes] = [[], [], []];
  lines.forEach(({ name, points, changes, marks }, line) => {
    const trace = (chosen, y, look) => ({
      x: chosen.map((point) => point.x), y: chosen.map(y), hoverinfo: "text", cliponaxis: false,
      hovertext: chosen.map((point) => {
        const commit = index.commits[point.x];
        const subject = commit.subject.length > 64 ? `${commit.subject.slice(0, 63)}…` : commit.subject;
        return [`<b>${plain(subject)}</b>`, `${short(commit)} · ${day(commit)}`, plain(`${name} ${reading(point, unit)}`)].join("<br>");
      }),
      ...look,
    });
    const levelled = points.filter((point) => point.y !== null);
    below.push({
      x: [...levelled, ...levelled.toReversed()].map((point) => point.x),
      y: [...levelled.map((point) => point.high), ...levelled.toReversed().map((point) => point.low)],
      mode: "none", fill: "toself", fillcolor: faded(colour(line)), hoverinfo: "skip",
    }, trace(points, (point) => point.measured, { mode: "markers", opacity: 0.4, marker: { size: points.length > 200 ? 2 : 5, color: colour(line) } }));
    above.push(
      trace(levelled, (point) => point.y, { name: "level", mode: levelled.length > 1 ? "lines" : "markers", line: { color: colour(line), width: 2 } }),
      trace(points.filter((point) => point.failed), () => floor, { mode: "markers", marker: { symbol: "x", size: 9, color: theme("bad") } }));
    for (const change of changes) {
      const [color, symbol] = [theme(tone(change)), change.evidence === "unconfirmed" ? "diamond-open" : "diamond"];
      above.push(trace(levelled.filter(({ x }) => x === change.end), (point) => point.y, { mode: "markers", marker: { symbol, size: 10, color } }));
      shapes.push({ type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0: change.start, x1: change.end, fillcolor: color, opacity: 0.08, line: { width: 0 } });
    }
    for (const [x] of marks.filter(([x]) => x > xs[0] && x <= xs.at(-1))) {
      shapes.push({ type: "line", yref: "paper", y0: 0, y1: 1, x0: x, x1: x, line: { color: theme("muted"), width: 1, dash: "dot" } });
    }
  });
  const room = (xs.at(-1) - xs[0]) * (innerWidth < 500 ? 0.45 : 0.24);
  const ticks = xs.reduceRight((kept, x) => (kept[0] - x < room ? kept : [x, ...kept]), []);
  const tick = (commit) => `${plain(commit.tags[0] ?? short(commit))}<br>${day(commit)}`;
  return {
    traces: [...below, ...above],
    shapes: groups(shapes, JSON.stringify).map(([, [shape]]) => shape),
    xaxis: { tickvals: ticks, ticktext: ticks.map((x) => tick(index.commits[x])), tickangle: 0, ticklabeloverflow: "allow", tickfont: { size: 11 } },
    yaxis: valueAxis(values, unit, false),
  };
}

/** The marks of a chart as text, newest first. */
function notes(lines) {
  const entries = lines.flatMap(({ name, changes, failed, marks }) => [
    ...changes.map((change) => {
      const state = ["recovered", "accepted"].includes(change.state) && change.state;
      const span = change.end - change.start > 1 && `over ${change.end - change.start} commits`;
      return [change.end, tone(change), change.words, name, span, EVIDENCE[change.evidence], state, change.note];
    }),
    ...failed.slice(-1).map(([x, message]) =>
      [x, "bad", "failed", name, failed.length > 1 && `and at ${failed.length - 1} earlier`, message.trim().split("\n").at(-1)]),
    ...marks.map(([x, what, text]) => [x, "muted", what, text]),
  ]);
  const items = groups(entries.sort((a, b) => b[0] - a[0]), JSON.stringify).map(([, [[x, tone, what, ...details]]]) =>
    el("li", {}, el(`b.${tone}`, {}, what), " at ", commitLink(index.commits[x], lines[0].source), " ", index.commits[x].subject,
      el("small", {}, details.filter(Boolean).join(" · "))));
  const rest = items.splice(NOTES_SHOWN);
  return el("div.notes", {}, el("ul", {}, items),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), el("ul", {}, rest)));
}
