import { amount, commitLink, el, empty, groups, index, label, load, race, show, timeRatio, title, varying } from "./page.js";

// A difference smaller than this between separate timings is a draw.
const DRAW = 1.05;

show(async (filters) => {
  const sources = index.sources.filter((source) => source.peers);
  if (!sources.length) return empty("No peers have been measured. The command “accelkern history --full” does that.");
  const source = filters.source(sources);
  const latest = await load(`${source.slug}/latest.json`);
  const known = new Map(latest.cases.map((item) => [item.name, item]));
  let cases = latest.peers.cases.filter(({ name }) => known.has(name)).map((item) => ({ ...known.get(item.name), ...item }));
  cases = filters.narrow(cases, "family", "Family", (item) => index.benchmarks[item.benchmark].family);
  cases = filters.axes(cases, ["backend", "dtype", "size"]);
  const standing = filters.choose("standing", "Standing", [["", "All"], ["behind"], ["level"], ["ahead"]]);
  cases = cases.map(ranked).filter((item) => !standing || item.standing === standing);
  const commit = Object.values(index.commits).find(({ hash }) => hash === latest.peers.commit);
  const panels = groups(cases, (item) => JSON.stringify([item.benchmark, item.parameters.backend])).map(([, own]) => panel(own));
  return [
    el("p.about", {}, "Each case beside other libraries doing the same job in the same run", commit && [", at ", commitLink(commit, source)], "."),
    panels.length ? el("div.columns", {}, panels) : empty("No case matches these filters."),
  ];
});

function ranked(item) {
  const benchmark = index.benchmarks[item.benchmark];
  const peers = Object.entries(item.peers).sort((a, b) => timeRatio(benchmark, b[1], a[1]) - 1);
  const ratio = timeRatio(benchmark, peers[0][1], item.value);
  return { ...item, peers, ratio, standing: ratio >= DRAW ? "behind" : ratio <= 1 / DRAW ? "ahead" : "level" };
}

function panel(cases) {
  const benchmark = index.benchmarks[cases[0].benchmark];
  const free = varying(cases);
  const races = cases.map((item) => {
    const { peers, ratio, standing } = item;
    const verdict = standing === "level" ? el("strong.muted", {}, `level with ${peers[0][0]}`)
      : el(`strong.${standing === "behind" ? "bad" : "good"}`, {}, `${amount(ratio, benchmark)} than ${peers[0][0]}`);
    const project = document.querySelector(".brand").textContent;
    return race(el("span", {}, label(item, free)), verdict, [[project, item.value], ...peers], benchmark.unit);
  });
  const fixed = label(cases[0], benchmark.axes.filter((axis) => !free.includes(axis)));
  const direction = benchmark.higher_is_better ? "longer is better" : "shorter is better";
  return el("article.card.panel", {}, el("h3", {}, title(cases[0].benchmark)), el("small", {}, [fixed, direction].filter(Boolean).join(" · ")), races);
}
