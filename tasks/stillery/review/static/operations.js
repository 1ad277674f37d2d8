// Operations: what the store holds, how each run went, and the files that need attention.

import { el, fill, loader } from "./dom.js";
import { ask } from "./server.js";
import { capital, clock, duration, number, shortDay } from "./words.js";

const STAGE_HUES = { plan: 250, extract: 45, merge: 320, analyze: 150, export: 95 };
const FIGURES = {
  assets: "Files",
  frames: "Frames",
  events: "Events",
  days: "Days",
  owners: "Owners",
  failed: "Failed",
};
const RUN_COUNTS = ["extracted", "unchanged", "removed", "failed"];

const stagesOf = (run) => Object.keys(STAGE_HUES).filter((stage) => stage in run.seconds);
const stageTime = (run, stage) => `${capital(stage)} ${duration(run.seconds[stage])}`;

function table(name, headings, rows) {
  const head = el(
    "tr",
    {},
    headings.map((heading) => el("th", { scope: "col" }, heading)),
  );
  const body = rows.map((cells) =>
    el(
      "tr",
      {},
      cells.map((cell) => el("td", {}, cell)),
    ),
  );
  return el(
    "div.table",
    { tabindex: 0, role: "region", "aria-label": name },
    el("table", {}, el("thead", {}, head), el("tbody", {}, body)),
  );
}

function stageBar(run, longest) {
  const part = (stage) => {
    const style = { width: `${(100 * run.seconds[stage]) / longest}%`, "--hue": STAGE_HUES[stage] };
    return el("i", { style, title: stageTime(run, stage) });
  };
  const label = stagesOf(run)
    .map((stage) => stageTime(run, stage))
    .join(", ");
  return el("div.stages", { role: "img", "aria-label": label }, stagesOf(run).map(part));
}

function runsSection(runs) {
  const longest = Math.max(...runs.map((run) => run.total_s));
  const row = (run) => [
    String(run.number),
    `${shortDay(run.started)}, ${clock(run.started)}`,
    duration(run.total_s),
    stageBar(run, longest),
    run.files_per_s ? number(run.files_per_s) : "–",
    ...RUN_COUNTS.map((name) => number(run.counts[name])),
  ];
  const key = (stage) =>
    el("span", {}, el("i", { style: { "--hue": STAGE_HUES[stage] } }), stageTime(runs[0], stage));
  return el(
    "section.runs",
    {},
    el("h2", {}, "Runs"),
    el("p.legend", {}, "The last run:", stagesOf(runs[0]).map(key)),
    table(
      "Runs",
      ["Run", "Started (UTC)", "Took", "Stages", "Files/s", ...RUN_COUNTS.map(capital)],
      runs.map(row),
    ),
  );
}

function filesSection(title, files, count, ifNone) {
  return el(
    "section",
    {},
    el("h2", {}, title),
    count
      ? table(
          title,
          ["File", "Reason"],
          files.map(({ key, error }) => [key, error]),
        )
      : el("p", {}, ifNone),
    count > files.length &&
      el(
        "p",
        {},
        `The first ${number(files.length)} of ${number(count)}. “stillery status --json” lists all.`,
      ),
  );
}

export function operationsPage() {
  const results = el("div.results");
  const load = loader(results);

  async function show(signal) {
    const { runs, counts, failures, failure_count, problems, problem_count } = await ask(
      "operations",
      {},
      signal,
    );
    const figure = ([name, label]) =>
      el("div", {}, el("b", {}, number(counts[name])), el("small", {}, label));
    fill(
      results,
      el("div.figures", {}, Object.entries(FIGURES).map(figure)),
      runs.length > 0 && runsSection(runs),
      filesSection("Failed files", failures, failure_count, "Every file could be read."),
      // One owner's view has no runs, logs or sidecars, since those may be anyone's.
      runs.length > 0 &&
        filesSection("Logs and sidecars", problems, problem_count, "None has a problem."),
    );
  }

  return {
    parts: [el("header", {}, el("h1", {}, "Operations")), results],
    update: () => load(show),
  };
}
