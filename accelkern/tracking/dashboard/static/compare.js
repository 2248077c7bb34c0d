// Looks up, for each case, the answer that publishing stored for two commits.
import { amount, caseLink, commitLink, cornerAt, el, figure, groups, index, load, short, show } from "./page.js";

// By answer: the heading, its colour, and what it means. Those without a colour are folded.
const SECTIONS = {
  failed: ["Failed", "bad", ""],
  slower: ["Worse", "bad", "Confirmed by paired runs."],
  "seems slower": ["Seems worse", "warn", "No paired run has confirmed this for these two commits."],
  faster: ["Better", "good", "Confirmed by paired runs."],
  "seems faster": ["Seems better", "warn", "No paired run has confirmed this for these two commits."],
  "too noisy": ["Too noisy to tell", "muted", "A paired run between these commits could not decide."],
  "no ratio": ["Not compared", "", "Some of these commits have no paired ratio, and the figures show no step beyond their noise."],
  unchanged: ["Unchanged", "", "Paired runs cover these commits, and found no change of the threshold's size."],
  single: ["Measured at one commit only", "", ""],
};
const OPPOSITE = { slower: "faster", faster: "slower", "seems slower": "seems faster", "seems faster": "seems slower" };

show(async (filters) => {
  for (const side of ["base", "head"]) {
    const asked = filters.query.get(side)?.toLowerCase();
    const found = Object.values(index.commits).filter(({ hash, tags }) => asked && (hash.startsWith(asked) || tags.includes(asked)));
    if (found.length === 1) filters.query.set(side, found[0].hash);
  }
  const measures = (source) => source.positions.some((x) => index.commits[x].hash === filters.query.get("head"));
  const source = filters.source(index.sources.toSorted((a, b) => measures(b) - measures(a)));
  const files = await Promise.all(Object.values(source.families).map(load));
  let cases = files.flatMap((file) => file.cases).filter((item) => !index.benchmarks[item.benchmark].control);

  const options = source.positions.toReversed().map((x) => index.commits[x]).map((commit) =>
    [commit.hash, [short(commit), ...commit.tags, commit.subject].join("  ")]);
  const headAt = Math.max(0, options.findIndex(([hash]) => hash === filters.query.get("head")));
  const hashes = [
    filters.choose("base", "Base", options, (options[headAt + 1] ?? options[headAt])[0]),
    filters.choose("head", "Head", options),
  ];
  const [base, head] = hashes.map((hash) => source.positions.find((x) => index.commits[x].hash === hash));
  cases = filters.narrow(cases, "family", "Family", (item) => index.benchmarks[item.benchmark].family);
  const rows = filters.axes(cases, ["backend"]).flatMap((item) => lookUp(item, base, head) ?? []);
  const byAnswer = new Map(groups(rows.sort((a, b) => weight(b) - weight(a)), (row) => row.answer));

  return [
    el("ul.card.list", {}, [["Base", base], ["Head", head]].map(([side, x]) =>
      el("li", {}, el("span.tag", {}, side), " ", commitLink(index.commits[x], source), " ", index.commits[x].subject))),
    Object.entries(SECTIONS).filter(([answer]) => byAnswer.has(answer)).map(([answer, [heading, tone, about]]) => {
      const list = el("ul", {}, byAnswer.get(answer).map((row) => line(row, source, tone)));
      return el("section", { id: answer.replace(" ", "-") },
        el("h2", {}, heading, " ", el("span.count", {}, byAnswer.get(answer).length)), el("p.about", {}, about),
        tone ? el("div.card.compared", {}, list) : el("details.card.compared", {}, el("summary", {}, "Show the cases"), list));
    }),
  ];
});

const weight = ({ ratio }) => Math.abs(Math.log(ratio ?? 1));

/** The answer, the ratio where there is a change, and the level or a word for either commit. */
export function lookUp(item, base, head) {
  const { level } = item;
  const measured = [base, head].map((x) => item.value[item.position.indexOf(x)]);
  const figures = [base, head].map((x, side) =>
    measured[side] === undefined ? "not run" : x in item.failed ? "failed"
      : measured[side] !== null && measured[side] <= 0 ? measured[side] : level.value[cornerAt(level, x)] ?? "");
  const row = (answer, ratio) => ({ item, answer, ratio, figures });
  if (figures.every((each) => each === "not run")) return null;
  if (figures[1] === "failed") return row("failed");
  if (figures.includes("not run") || figures[0] === "failed") return row("single");
  if (base === head) return row("unchanged");
  if (measured.some((value) => value !== null && value <= 0)) return row("no ratio");
  const [first, last] = [cornerAt(level, Math.min(base, head)), level.position.findIndex((x) => x >= Math.max(base, head))];
  const stored = +item.answers[first][last - first - 1];
  const answer = index.answers[stored];
  // Without a difference, the least known gap between the two commits is the answer.
  const gaps = item.gaps.filter(([start, end]) => start < Math.max(base, head) && Math.min(base, head) < end);
  if (!(answer in OPPOSITE)) return row(index.answers[Math.max(stored, ...gaps.map((gap) => gap[2]))]);
  return row(base < head ? answer : OPPOSITE[answer], level.time[cornerAt(level, head)] / level.time[cornerAt(level, base)]);
}

function line({ item, answer, ratio, figures }, source, tone) {
  const benchmark = index.benchmarks[item.benchmark];
  const texts = figures.map((each) => (typeof each === "number" ? figure(each, benchmark.unit) : each));
  return el("li.finding", {}, el("div.what", {}, caseLink(item, source)),
    el("span.figures", {}, texts[0] === texts[1] ? texts[0] : texts.join(" → ")),
    el(`strong.size.${tone || "muted"}`, {}, ratio ? amount(ratio, benchmark) : answer !== "single" && answer));
}
