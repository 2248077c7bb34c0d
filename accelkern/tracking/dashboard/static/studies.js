// Pictures of each case's latest level. A benchmark's `study` and its numeric axes decide which.
import { count, el, empty, figure, groups, index, label, load, race, short, show, sorted, timeRatio, title, unique, varying } from "./page.js";
import { chart, colour, facets, legend, plain, valueAxis } from "./chart.js";

const MOST_RACES = 8;

show(async (filters) => {
  const source = filters.source(index.sources);
  let { cases } = await load(`${source.slug}/latest.json`);
  const roofline = cases.filter((item) => index.benchmarks[item.benchmark].control);
  const family = (item) => index.benchmarks[item.benchmark].family;
  cases = cases.filter((item) => item.value > 0 && !roofline.includes(item));
  cases = filters.axes(filters.narrow(cases, "family", "Family", family), ["backend", "dtype"]);
  const sections = groups(cases, family).flatMap(([name, members]) => {
    const panels = groups(members, (item) => JSON.stringify([item.benchmark, item.parameters.backend]))
      .flatMap(([, own]) => pictures(own, index.benchmarks[own[0].benchmark], roofline));
    return panels.length ? [el("section", {}, el("h2", {}, name), el("p.about"), el("div.grid", {}, panels))] : [];
  });
  return sections.length ? sections : empty("Nothing measured here compares variants or sweeps a size. A run of the full grid does.");
});

function pictures(cases, benchmark, roofline) {
  const { study } = benchmark;
  return [
    ...(study?.axis ? ratios(cases, benchmark) : []),
    ...(study?.rows ? matrix(cases, benchmark) : []),
    ...sweeps(cases, benchmark, roofline),
  ];
}

const valuesOf = (cases, axis) => sorted(unique(cases.map((item) => item.parameters[axis])));
const without = (axes, ...dropped) => axes.filter((axis) => !dropped.includes(axis));

function panel(cases, subject, ...content) {
  const fixed = label(cases[0], without(Object.keys(cases[0].parameters), ...varying(cases)));
  const commits = unique(cases.map((item) => short(index.commits[item.position]))).join(", ");
  return el("article.card.panel", {}, el("h3", {}, `${title(cases[0].benchmark)}: ${subject}`), el("small", {}, [fixed, `at ${commits}`].filter(Boolean).join(" · ")), content);
}

function heat(cases, rowAxes, columnAxis, cell, columns = valuesOf(cases, columnAxis)) {
  const head = el("tr", {}, el("th", { scope: "row" }, columnAxis, " →"), columns.map((value) => el("th", { scope: "col" }, value)));
  const rows = groups(cases, (item) => label(item, rowAxes)).map(([name, own]) =>
    el("tr", {}, el("th", { scope: "row" }, name), columns.map((value) => {
      const item = own.find((item) => item.parameters[columnAxis] === value);
      return item ? cell(item) : el("td.muted", { "aria-label": "not measured" }, "·");
    })));
  return el("div.scroll", { tabindex: 0 }, el("table.heat", {}, head, rows));
}

const shade = (name, share) => `background: color-mix(in srgb, var(--${name}) ${Math.round(45 * Math.min(share, 1))}%, var(--soft))`;
const times = (ratio) => `${ratio >= 100 ? Math.round(ratio).toLocaleString("en") : ratio.toFixed(ratio < 10 ? 2 : 1)}×`;

/** Each value of the study's axis against its baseline, as a ratio of times. */
function ratios(cases, benchmark) {
  const { axis, highlight } = benchmark.study;
  const baseline = benchmark.study.baseline.replace(/^(['"])(.+)\1$/, "$2");
  const others = without(benchmark.axes, axis);
  const sets = groups(cases, (item) => label(item, others)).map(([, own]) => {
    const base = own.find((item) => item.parameters[axis] === baseline);
    const rivals = base?.is_twin ? own.filter((item) => item !== base && item.position === base.position) : [];
    return rivals.map((item) => ({ ...item, base, ratio: timeRatio(benchmark, base.value, item.value) }));
  }).filter((rivals) => rivals.length);
  const all = sets.flat();
  if (!all.length) return [];
  const compared = all.flatMap((item) => [item.base, item]);
  const marked = (item) => highlight && item.ratio > highlight;
  const subject = `time of ${valuesOf(all, axis).join(", ")} ÷ ${baseline}`;
  const free = varying(all, others);
  if (sets.length <= MOST_RACES) {
    return [panel(compared, subject, sets.map((rivals) => race(
      el("span", {}, label(rivals[0], free)),
      el(`strong${rivals.some(marked) ? ".bad" : ""}`, {}, rivals.map((item) => `${item.parameters[axis]} ${times(item.ratio)}`).join(" · ")),
      [rivals[0].base, ...rivals].map((item) => [item.parameters[axis], item.value]), benchmark.unit)))];
  }
  const numeric = (name) => valuesOf(all, name).every((value) => count(value) >= 0);
  const [column] = free.toSorted((a, b) => numeric(b) - numeric(a) || valuesOf(all, b).length - valuesOf(all, a).length);
  const widest = Math.max(Math.log(4), ...all.map((item) => Math.abs(Math.log(item.ratio))));
  const table = heat(all, without(varying(all), column), column, (item) =>
    el(`td${marked(item) ? ".marked" : ""}`, { style: shade(item.ratio > 1 ? "bad" : "good", Math.abs(Math.log(item.ratio)) / widest) },
      times(item.ratio), [item.base, item].map(({ value }) => el("small", {}, figure(value, benchmark.unit)))));
  const key = `Under each ratio: ${baseline}, then the other.${highlight ? ` Framed: above ${highlight}×.` : ""}`;
  const wide = panel(compared, subject, table, el("small", {}, key));
  if (valuesOf(all, column).length > 5) wide.style.gridColumn = "1 / -1";
  return [wide];
}

/** One table of rows by columns for each combination of the other axes that has several cells. */
function matrix(cases, benchmark) {
  const { rows, columns } = benchmark.study;
  const logs = cases.map((item) => Math.log(item.value));
  const [least, most] = [Math.min(...logs), Math.max(...logs)];
  const cell = (item) => el("td", { style: shade("accent", (Math.log(item.value) - least) / (most - least || 1)) }, figure(item.value, benchmark.unit));
  const free = varying(cases, without(benchmark.axes, rows, columns));
  // Columns in the order of the rows, where both name the same things, so that there is a diagonal.
  const order = unique([...valuesOf(cases, rows), ...valuesOf(cases, columns)]).filter((value) => valuesOf(cases, columns).includes(value));
  const tables = groups(cases, (item) => label(item, free))
    .filter(([, own]) => own.length > 1)
    .map(([name, own]) => el("div.race", {}, el("div", {}, name), heat(own, [rows], columns, cell, order)));
  if (!tables.length) return [];
  const rest = tables.splice(2);
  return [panel(cases, `${rows} by ${columns}`, tables, rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more`), rest))];
}

/** The figure against the numeric axis that has most values: size, or contention. */
function sweeps(cases, benchmark, roofline) {
  const [axis] = varying(cases)
    .filter((name) => valuesOf(cases, name).every((value) => count(value) > 0))
    .sort((a, b) => valuesOf(cases, b).length - valuesOf(cases, a).length);
  if (!axis || (axis !== "size" && valuesOf(cases, axis).length < 3)) return [];
  // The study's own axis comes last, so that its values end up in one chart.
  const studied = benchmark.study?.axis;
  const others = without(benchmark.axes, axis).sort((a, b) => (a === studied) - (b === studied));
  const swept = groups(cases, (item) => label(item, others)).flatMap(([, own]) => (own.length > 1 ? own : []));
  if (!swept.length) return [];
  return facets(swept, others).map((part) => {
    const lines = groups(part, (item) => label(item, varying(part, others)));
    const limit = roofline.find((item) =>
      item.parameters.backend === part[0].parameters.backend && index.benchmarks[item.benchmark].unit === benchmark.unit);
    const subject = `${benchmark.unit} against ${axis}`;
    return panel(part, subject, legend(lines.map(([name]) => name)), chart(subject, () => sweep(lines, axis, benchmark.unit, limit)));
  });
}

function sweep(lines, axis, unit, limit) {
  const cases = lines.flatMap(([, own]) => own);
  const ticks = valuesOf(cases, axis);
  const traces = lines.map(([name, own], line) => {
    const points = own.toSorted((a, b) => count(a.parameters[axis]) - count(b.parameters[axis]));
    return {
      x: points.map((item) => count(item.parameters[axis])),
      y: points.map((item) => item.value),
      hovertext: points.map((item) => `<b>${plain(figure(item.value, unit))}</b><br>${plain(`${label(item, [axis])}  ${name}`)}`),
      hoverinfo: "text", mode: "lines+markers", line: { color: colour(line), width: 2 }, marker: { size: 6 },
    };
  });
  if (limit) {
    traces.unshift({
      x: [count(ticks[0]), count(ticks.at(-1))], y: [limit.value, limit.value], text: ["roofline", ""], textposition: "top right",
      mode: "lines+text", hoverinfo: "skip", cliponaxis: false, line: { color: "#8a93a3", width: 1, dash: "dash" },
    });
  }
  return {
    traces,
    xaxis: { type: "log", tickvals: ticks.map(count), ticktext: ticks, title: { text: plain(axis), standoff: 6 } },
    yaxis: valueAxis(traces.flatMap((trace) => trace.y), unit, true),
  };
}
