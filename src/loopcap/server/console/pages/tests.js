// The heat map: a row for each test, and a cell for each run.

import { get, path, report } from "../parts/api.js";
import { badge, empty, h } from "../parts/dom.js";
import { count } from "../parts/words.js";

const MARKS = { p: "passed", f: "failed", r: "passed on retry", s: "skipped", "-": "absent" };
const SIGNS = { f: "×", r: "↻" }; // so that colour is not the only difference
const ROWS = 200;

export function testsPage(app) {
  const body = h(".tests");
  const agent = app.agents.find((served) => served.has_tests);
  const show = (data) =>
    body.append(
      ...(data.tests.length ? heatMap(data) : [empty("grid", "No test results", data.summary)]),
    );
  if (agent)
    get(path`agents/${agent.name}/tests`)
      .then(show)
      .catch(report);
  return h(".page", app.bar("Tests"), h(".scroller", body));
}

function heatMap({ summary, counts, runs, tests, omitted, causes }) {
  const rows = h("tbody");
  const rest = h("p.soft", { role: "status" });
  const search = h("input", {
    type: "search",
    placeholder: "Find a test",
    "aria-label": "Find a test",
  });
  let verdict = null;

  function filter() {
    const words = search.value.toLowerCase();
    const found = tests.filter(
      (t) =>
        (!verdict || t.verdict === verdict) && `${t.test} ${t.env}`.toLowerCase().includes(words),
    );
    rows.replaceChildren(...found.slice(0, ROWS).map((test) => row(test, runs)));
    const notes = [
      !found.length && "No test matches.",
      found.length > ROWS && `Search to see the other ${count(found.length - ROWS, "test")}.`,
      omitted &&
        `The ${count(omitted, "least urgent test")} can be seen with loopcap tests triage.`,
    ];
    rest.textContent = notes.filter(Boolean).join(" ");
    for (const tile of tiles) tile.ariaPressed = tile.dataset.status === verdict;
  }

  const choose = (name) => () => ((verdict = verdict === name ? null : name), filter());
  const tiles = Object.entries(counts).map(([name, number]) =>
    h("button.tile", { "data-status": name, onclick: choose(name) }, h("b", number), name),
  );
  search.addEventListener("input", filter);
  filter();
  const headings = ["Verdict", "Test", "History, oldest first", "Failed"];
  const legend = Object.entries(MARKS).map(([mark, word]) => h("span", cell(mark), word));
  const cause = ({ tests, message }) => h("li", `${count(tests, "test")}: `, h("code", message));
  return [
    h("p.soft", summary),
    h(".tiles", tiles),
    h(".tools-row", search, h(".legend", legend)),
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((name) => h("th", { scope: "col" }, name)),
        ),
      ),
      rows,
    ),
    rest,
    ...(causes.length ? [h("h2", "Shared causes"), h("ul", causes.map(cause))] : []),
  ];
}

function row(
  { test, env, verdict, reason, message, strip, failures, runs: total, interval },
  runs,
) {
  const about = (index) => [runs[index].run, runs[index].commit, runs[index].time].filter(Boolean);
  const cells = [...strip].map((mark, index) =>
    cell(mark, [MARKS[mark], ...about(index)].join(" · ")),
  );
  const [low, high] = interval.map((share) => Math.round(100 * share));
  return h(
    "tr",
    h("td", badge(verdict)),
    h(
      "th",
      { scope: "row" },
      h("code", test, env && ` [${env}]`),
      h("p.soft", reason),
      message && h("details", h("summary", "Last error"), h("pre", message)),
    ),
    h(
      "td",
      h(".strip", { role: "img", "aria-label": [...strip].map((m) => MARKS[m]).join(", ") }, cells),
    ),
    h(
      "td",
      `${failures} of ${total}`,
      total > 0 && h("small", { title: "95% interval" }, `${low}–${high}%`),
    ),
  );
}

function cell(mark, title) {
  return h("i.cell", { "data-mark": mark, title }, SIGNS[mark]);
}
