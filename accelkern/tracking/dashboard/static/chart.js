// Plotly in the page's colours.
import { el, label, varying, groups } from "./page.js";

const MOST_LINES = 8;

export const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const colour = (line) => theme("series").split(" ")[line % MOST_LINES];
export const faded = (hex) => `rgba(${hex.match(/\w\w/g).map((byte) => parseInt(byte, 16))},0.16)`;

/** Plotly reads a subset of HTML in every text. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Splits cases, axis by axis, until a chart has one back end and few enough lines to tell apart. */
export function facets(cases, axes) {
  const free = varying(cases, axes);
  const lines = groups(cases, (item) => label(item, free)).length;
  if (!free.length || (lines <= MOST_LINES && !free.includes("backend"))) return [cases];
  return groups(cases, (item) => item.parameters[free[0]]).flatMap(([, part]) => facets(part, axes));
}

export function legend(names) {
  if (names.length < 2) return null;
  return el("ul.legend", {}, names.map((name, line) =>
    el("li", {}, el("i", { style: `background: ${colour(line)}` }), name)));
}

export function valueAxis(values, unit, fromZero) {
  const positive = values.filter((value) => value > 0);
  const [least, most] = [positive.reduce((a, b) => Math.min(a, b), Infinity), positive.reduce((a, b) => Math.max(a, b), 0)];
  const scale = most > 80 * least ? { type: "log", dtick: most > 1000 * least ? 1 : "D2", minorloglabels: "complete" }
    : fromZero || !most ? { rangemode: "tozero" }
    // An axis that hugged a flat series would make its noise look like events.
    : { autorangeoptions: { include: [0.9 * most, 1.1 * least] } };
  return unit === "seconds" ? { ...scale, tickformat: "~s", ticksuffix: "s" }
    : { ...scale, title: { text: plain(unit), standoff: 8 }, exponentformat: "none" };
}

/** A chart that is drawn when it first comes near the screen; `ready` then gets its node. */
export function chart(description, figure, ready) {
  const node = el("div.chart", { role: "img", "aria-label": description });
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    const { traces, xaxis, yaxis, ...rest } = figure();
    const touch = matchMedia("(pointer: coarse)").matches;
    const axis = { gridcolor: theme("soft"), linecolor: theme("line"), zeroline: false, automargin: true, fixedrange: touch };
    const font = { family: getComputedStyle(node).fontFamily, size: 12 };
    const layout = {
      margin: { l: 10, r: 24, t: 20, b: 10 },
      paper_bgcolor: theme("card"),
      plot_bgcolor: theme("card"),
      font: { ...font, color: theme("muted") },
      hoverlabel: { bgcolor: theme("card"), bordercolor: theme("muted"), align: "left", font: { ...font, color: theme("text") } },
      hovermode: "closest",
      hoverdistance: 40,
      dragmode: touch ? false : "zoom",
      showlegend: false,
      xaxis: { ...axis, showgrid: false, showline: true, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...rest,
    };
    await Plotly.newPlot(node, traces, layout, { displayModeBar: false, responsive: true });
    ready?.(node);
  }, { rootMargin: "600px" });
  observer.observe(node);
  return node;
}
