import { amount, caseLink, commitLink, el, figure, groups, index, load, short, show, timeRatio } from "./page.js";

// Two figures differ once they are 5% apart, and three standard deviations of their difference.
const apart = (noise) => Math.max(Math.log(1.05), 3 * Math.SQRT2 * noise);
const SECTIONS = { failed: "Failed", slower: "Slower", faster: "Faster", same: "Within noise", single: "Measured at one commit only" };

show(async (filters) => {
  const asked = filters.query.get("head");
  const measures = (source) => source.positions.some((x) => index.commits[x].hash === asked);
  const source = filters.source(index.sources.toSorted((a, b) => measures(b) - measures(a)));
  const files = await Promise.all(Object.values(source.families).map(load));
  let cases = files.flatMap((file) => file.cases);

  const positions = source.paired ? [source.positions[0] - 1, ...source.positions] : source.positions;
  const options = positions.toReversed().map((x) => index.commits[x]).map((commit) =>
    [commit.hash, [short(commit), ...commit.tags, commit.subject].join("  ")]);
  const missing = ["base", "head"].map((name) => filters.query.get(name)).filter((hash) => hash && !options.some(([known]) => known === hash));
  const headAt = Math.max(0, options.findIndex(([hash]) => hash === asked));
  const hashes = [
    filters.choose("base", "Base", options, (options[headAt + 1] ?? options[headAt])[0]),
    filters.choose("head", "Head", options),
  ];
  const [base, head] = hashes.map((hash) => positions.find((x) => index.commits[x].hash === hash));
  cases = filters.narrow(cases, "family", "Family", (item) => index.benchmarks[item.benchmark].family);
  const rows = filters.axes(cases, ["backend"]).flatMap((item) => compare(item, base, head, source) ?? []);
  const byKind = new Map(groups(rows.sort((a, b) => b.weight - a.weight), (row) => row.kind));

  return [
    missing.length > 0 && el("p.warn", {}, `Not measured on this machine: ${missing.map((hash) => hash.slice(0, 8)).join(", ")}. Other commits are shown.`),
    el("ul.card.list", {}, [["Base", base], ["Head", head]].map(([side, x]) =>
      el("li", {}, el("span", {}, el("span.tag", {}, side), " ", commitLink(index.commits[x], source), " ", index.commits[x].subject)))),
    Object.entries(SECTIONS).filter(([kind]) => byKind.has(kind)).map(([kind, heading]) =>
      el("section", { id: kind }, el("h2", {}, heading, " ", el("span.count", {}, byKind.get(kind).length)), el("p.about"),
        el("ul.card.compared", {}, byKind.get(kind).map((row) => row.node)))),
  ];
});

function compare(item, base, head, source) {
  const benchmark = index.benchmarks[item.benchmark];
  const [before, after] = [base, head].map((x) => item.value[item.position.indexOf(x)]);
  if (before === undefined && after === undefined) return null;
  const row = (kind, weight, figures, size, tag) => ({
    kind, weight,
    node: el("li.finding", {}, el("div.what", {}, caseLink(item, source)), el("span.figures", {}, figures),
      el(`strong.size.${{ failed: "bad", slower: "bad", faster: "good" }[kind] ?? "muted"}`, {}, size), tag),
  });
  const quote = (value) => (value === undefined ? "not run" : value === null ? "failed" : figure(value, benchmark.unit));
  const figures = source.paired ? "" : `${quote(before)} → ${quote(after)}`;
  if (after === null) return row("failed", 0, figures, "failed");
  if (before === null || before === undefined || after === undefined) return row("single", 0, figures);

  const [first, last] = [Math.min(base, head), Math.max(base, head)];
  const between = item.changes.filter((change) => change.start < last && first < change.end);
  // A drift counts by the share of its commits that lie between the two.
  const sum = (changes) => Math.sign(head - base) * changes.reduce((total, { start, end, ratio }) =>
    total + (Math.log(ratio) * (Math.min(end, last) - Math.max(start, first))) / (end - start), 0);
  const proven = sum(between.filter(({ evidence }) => evidence === "paired" || evidence === "drift"));
  const size = source.paired ? sum(between) : Math.log(timeRatio(benchmark, before, after));
  if (!Number.isFinite(size)) return row(before === after ? "same" : "single", 0, figures);
  const confirmed = proven * size > 0 && Math.abs(proven) > Math.max(0.015, Math.abs(size) / 2);
  const words = amount(Math.exp(size), benchmark.unit);
  if (!confirmed && Math.abs(size) < apart(item.noise ?? 0)) return row("same", Math.abs(size), figures, words);
  const ofMachine = benchmark.control || between.some(({ evidence }) => evidence === "machine");
  const tag = confirmed ? el("span.tag", {}, "confirmed") : el("span.tag.warn", {}, ofMachine ? "machine" : "unconfirmed");
  return row(size > 0 ? "slower" : "faster", Math.abs(size), figures, words, tag);
}
