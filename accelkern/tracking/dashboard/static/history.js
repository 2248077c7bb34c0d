import { amount, commitLink, commitUrl, el, figure, groups, index, label, load, short, show, title, unique, varying } from "./page.js";
import { chart, colour, facets, faded, legend, plain, theme, valueAxis } from "./chart.js";

const EVIDENCE = { paired: "confirmed", drift: "slow drift", unconfirmed: "unconfirmed", machine: "the machine, not a commit" };
const NOTES_SHOWN = 4;

show(async (filters) => {
  const source = filters.source(index.sources);
  const families = Object.keys(source.families);
  const isControl = (family) => Object.values(index.benchmarks).some((b) => b.family === family && b.control);
  const family = filters.choose("family", "Family", families.map((name) => [name]), families.find((name) => !isControl(name)));
  let { cases } = await load(source.families[family]);
  const names = unique(cases.map((item) => item.benchmark));
  const options = names.map((name) => [name, title(name).replace(`${family}.`, "") + (index.benchmarks[name].retired ? " (retired)" : "")]);
  const benchmark = filters.choose("benchmark", "Benchmark", names.length > 1 ? [["", "All"], ...options] : options);
  cases = filters.axes(cases.filter((item) => !benchmark || item.benchmark === benchmark));
  const spans = [30, 100, 300].filter((span) => span < source.positions.length);
  const last = filters.choose("last", "Commits", [["", "All"], ...spans.map((span) => [`${span}`, `Last ${span}`])]);
  const from = last ? source.positions.at(-last) : 0;

  const panels = groups(cases, (item) => item.benchmark)
    .flatMap(([name, own]) => facets(own, index.benchmarks[name].axes))
    .map((part) => panel(part, source, from));
  const about = source.paired
    ? "Speed relative to the first commit, from each commit's paired ratio to its parent. The band is that ratio's interval."
    : "The band spans the middle half of a run's samples. Dotted lines mark a new driver, Python or library.";
  return [el("p.about", {}, about, " Click a point to open its commit, or use the arrow keys and Enter."), el("div.grid", {}, panels)];
});

function tone(change) {
  if (change.state === "gain") return "good";
  if (change.state !== "open") return "muted";
  return change.evidence === "unconfirmed" ? "warn" : "bad";
}

function panel(cases, source, from) {
  const benchmark = index.benchmarks[cases[0].benchmark];
  const free = varying(cases);
  const fixed = label(cases[0], benchmark.axes.filter((axis) => !free.includes(axis)));
  const lines = cases.map((item) => ({
    name: label(item, free),
    changes: item.changes.filter((change) => change.end >= from),
    failed: Object.entries(item.failed).filter(([position]) => position >= from),
    points: item.position
      .map((x, at) => ({ x, y: item.value[at], low: item.low[at], high: item.high[at] }))
      .filter((point) => point.x >= from),
  }));
  const unit = source.paired ? "%" : benchmark.unit;
  const direction = source.paired || benchmark.higher_is_better ? "higher is better" : "lower is better";
  const heading = title(cases[0].benchmark);
  const readout = el("output");
  const picture = chart(`History of ${heading} ${fixed}`, () => plot(lines, source, unit, benchmark), (node) => {
    node.on("plotly_click", ({ points }) => location.assign(commitUrl(index.commits[points[0].x], source)));
  });
  steerByKeys(picture, readout, lines, source, unit);
  return el("article.card.panel", {},
    el("h3", {}, heading, " ", benchmark.retired && el("span.tag", {}, "retired")),
    el("small", {}, [fixed, direction].filter(Boolean).join(" · ")),
    legend(lines.map((line) => line.name)), picture, readout, notes(lines, source, benchmark, from));
}

function plot(lines, source, unit, benchmark) {
  const hover = (x, ...texts) => {
    const commit = index.commits[x];
    const subject = commit.subject.length > 64 ? `${commit.subject.slice(0, 63)}…` : commit.subject;
    const rest = [`${short(commit)} · ${new Date(commit.time * 1000).toISOString().slice(0, 10)}`, ...texts, source.upgrades[x]];
    return [`<b>${plain(subject)}</b>`, ...rest.filter(Boolean).map(plain)].join("<br>");
  };
  const values = lines.flatMap((line) => line.points.map((point) => point.y)).filter((y) => y !== null);
  const floor = values.length ? values.reduce((a, b) => Math.min(a, b)) : 1;
  const [bands, curves, marks, shapes, annotations] = [[], [], [], [], []];
  lines.forEach(({ name, points, changes, failed }, line) => {
    const banded = points.filter((point) => point.low !== null && point.high !== null);
    bands.push({
      x: [...banded, ...banded.toReversed()].map((point) => point.x),
      y: [...banded.map((point) => point.high), ...banded.toReversed().map((point) => point.low)],
      mode: "none", fill: "toself", fillcolor: faded(colour(line)), hoverinfo: "skip",
    });
    const describe = ({ x, y }) => hover(x, y === null ? "" : `${figure(y, unit)}  ${name}`,
      ...changes.filter((change) => change.end === x).map((change) => `${amount(change.ratio, benchmark.unit)}, ${EVIDENCE[change.evidence]}`));
    curves.push({
      x: points.map((point) => point.x), y: points.map((point) => point.y), hovertext: points.map(describe), hoverinfo: "text",
      mode: points.length > 80 ? "lines" : "lines+markers",
      line: { color: colour(line), width: points.length > 200 ? 1 : 1.8 }, marker: { size: 5 },
    });
    for (const change of changes) {
      const point = points.find(({ x, y }) => x >= change.end && y !== null);
      if (!point) continue;
      const color = theme(tone(change));
      const hollow = ["unconfirmed", "machine"].includes(change.evidence) ? "-open" : "";
      marks.push({
        x: [point.x], y: [point.y], mode: "markers", hoverinfo: "skip", cliponaxis: false,
        marker: { symbol: `diamond${hollow}`, size: 12, color, line: { width: 2, color: theme("card") } },
      });
      shapes.push({ type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0: change.start, x1: change.end, fillcolor: color, opacity: 0.12, line: { width: 0 } });
    }
    marks.push({
      x: failed.map(([x]) => +x), y: failed.map(() => floor), hovertext: failed.map(([x]) => hover(x, `failed  ${name}`)), hoverinfo: "text",
      mode: "markers", marker: { symbol: "x", size: 9, color: theme("bad") },
    });
  });
  const xs = unique(lines.flatMap((line) => line.points.map((point) => point.x))).sort((a, b) => a - b);
  for (const [x, text] of Object.entries(source.upgrades).filter(([x]) => x > xs[0] && x <= xs.at(-1))) {
    shapes.push({ type: "line", yref: "paper", y0: 0, y1: 1, x0: +x, x1: +x, line: { color: theme("muted"), width: 1, dash: "dot" } });
    annotations.push({ x: +x, y: 1, yref: "paper", yanchor: "bottom", showarrow: false, text: plain(text.split(" ")[0]), hovertext: plain(text), font: { size: 11 } });
  }
  const room = (xs.at(-1) - xs[0]) * (innerWidth < 500 ? 0.45 : 0.24);
  const ticks = xs.reduceRight((kept, x) => (kept[0] - x < room ? kept : [x, ...kept]), []);
  const tick = (commit) => `${plain(commit.tags[0] ?? short(commit))}<br>${new Date(commit.time * 1000).toISOString().slice(0, 10)}`;
  return {
    traces: [...bands, ...curves, ...marks],
    shapes: groups(shapes, JSON.stringify).map(([, [shape]]) => shape),
    annotations,
    xaxis: { tickvals: ticks, ticktext: ticks.map((x) => tick(index.commits[x])), tickangle: 0, ticklabeloverflow: "allow", tickfont: { size: 11 } },
    yaxis: valueAxis(values, source.paired ? "% of first speed" : unit, false),
  };
}

function steerByKeys(node, readout, lines, source, unit) {
  const xs = unique(lines.flatMap((line) => line.points.map((point) => point.x))).sort((a, b) => a - b);
  let at = xs.length;
  node.tabIndex = 0;
  node.setAttribute("role", "application");
  node.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && at < xs.length) location.assign(commitUrl(index.commits[xs[at]], source));
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || !xs.length) return;
    event.preventDefault();
    at = Math.max(0, Math.min(xs.length - 1, at + step));
    const commit = index.commits[xs[at]];
    const found = lines.map((line) => line.points.findIndex((point) => point.x === xs[at]));
    const figures = lines.flatMap(({ name, points }, line) => {
      const point = points[found[line]];
      return point ? [`${name} ${point.y === null ? "failed" : figure(point.y, unit)}`] : [];
    });
    readout.textContent = `${short(commit)} ${commit.subject}: ${figures.join(", ")}`;
    const line = found.findIndex((point) => point >= 0);
    if (node.data) Plotly.Fx.hover(node, [{ curveNumber: lines.length + line, pointNumber: found[line] }]);
  });
}

/** The marks of a chart as text, newest first. */
function notes(lines, source, benchmark, from) {
  const entries = lines.flatMap(({ name, changes, failed }) => [
    ...changes.map((change) => {
      const state = ["recovered", "accepted"].includes(change.state) && change.state;
      const span = change.end - change.start > 1 && `over ${change.end - change.start} commits`;
      return [change.end, el(`b.${tone(change)}`, {}, amount(change.ratio, benchmark.unit)), name, span, EVIDENCE[change.evidence], state, change.note];
    }),
    ...failed.slice(-1).map(([x, message]) =>
      [+x, el("b.bad", {}, "failed"), name, failed.length > 1 && `and at ${failed.length - 1} earlier`, message.trim().split("\n").at(-1)]),
  ]);
  const upgrades = Object.entries(source.upgrades).filter(([x]) => x >= from).map(([x, text]) => [+x, el("b.muted", {}, "new versions"), text]);
  const items = [...entries.sort((a, b) => b[0] - a[0]), ...upgrades.reverse()].map(([x, what, ...details]) =>
    el("li", {}, what, " at ", commitLink(index.commits[x], source), " ", index.commits[x].subject, el("small", {}, details.filter(Boolean).join(" · "))));
  const rest = items.splice(NOTES_SHOWN);
  return el("div.notes", {}, el("ul", {}, items),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), el("ul", {}, rest)));
}
