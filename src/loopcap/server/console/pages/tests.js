// The heat map: a row for each test, and a cell for each of its latest results.

import { get, path, query } from "../parts/api.js";
import { badge, empty, h, sync } from "../parts/dom.js";
import { liveList } from "../parts/list.js";
import { count } from "../parts/words.js";

const MARKS = { p: "passed", f: "failed", r: "passed on retry", s: "skipped" };
const SIGNS = { f: "×", r: "↻" }; // so that colour is not the only difference
const SAMPLE =
  "These are the sample's tests. Results that you have imported are not shown: " +
  "start the server without --sample to see them.";

export function testsPage(app) {
  const agent = app.agents.find((served) => served.has_tests);
  if (!agent) return h(".page", app.bar("Tests"), empty("grid", "No QA agent is served", ""));
  const [summary, tiles, causes] = [h("p.soft"), h(".tiles"), h("div")];
  const label = "Search by name or error";
  let [verdict, data, timer] = ["", null, null];
  const soon = () => (clearTimeout(timer), (timer = setTimeout(list.restart, 200)));
  const about = { type: "search", placeholder: label, "aria-label": label, maxlength: 200 };
  const search = h("input", { ...about, oninput: soon });
  const list = liveList({
    signal: app.signal,
    tag: ".test-rows",
    page: 100,
    seconds: 60,
    async load(limit, offset) {
      const asked = query({ q: search.value, verdict, limit, offset });
      data = await get(path`agents/${agent.name}/tests` + asked);
      return data.tests.map((test, at) => ({ ...test, place: offset + at + 1 }));
    },
    cursor: (test) => test.place,
    draw: row,
    ending: (shown, hasMore) => (hasMore ? `${shown} of ` : "") + count(data.found, "test"),
    none: () => empty("grid", search.value || verdict ? "No test matches" : "No test results", ""),
    shown() {
      summary.textContent = data.summary;
      sync(tiles, Object.entries(data.counts), tile);
      for (const each of tiles.children) each.ariaPressed = each.dataset.status === verdict;
      sync(causes, [data.causes.length > 0 && data.causes], drawCauses);
    },
  });

  function tile([name, number]) {
    const onclick = () => ((verdict = verdict === name ? "" : name), list.restart());
    return h(
      "button.tile",
      { "data-status": name, onclick },
      h("b", number.toLocaleString("en")),
      name,
    );
  }

  const legend = Object.entries(MARKS).map(([mark, word]) => h("span", cell({ mark }), word));
  const body = h(
    ".tests",
    [agent.sample && h("p.notice", SAMPLE), summary, tiles, causes],
    h(".tools-row", search, h(".legend", h("span", "Oldest first:"), legend)),
    list.element,
  );
  return h(".page", app.bar("Tests"), h(".scroller", body));
}

function drawCauses(causes) {
  const cause = ({ tests, message }) => h("li", `${count(tests, "test")}: `, h("code", message));
  return h("details", h("summary", "The largest shared causes"), h("ul", causes.map(cause)));
}

function row({ test, env, verdict, reason, message, cells, failures, runs, interval }) {
  const [low, high] = interval.map((share) => Math.round(100 * share));
  const inWords = cells.map(({ mark }) => MARKS[mark]).join(", ");
  return h(
    "article.test",
    h("div", badge(verdict)),
    h(
      "div",
      h("h2", h("code", test, env && ` [${env}]`)),
      h("p.soft", reason),
      message && h("details", h("summary.line", message.slice(0, 200)), h("pre", message)),
    ),
    h(".strip", { role: "img", "aria-label": inWords }, cells.map(cell)),
    h(
      ".rate",
      `${failures} of ${runs} failed`,
      runs > 0 && h("small", { title: "95% interval" }, `${low}–${high}%`),
    ),
  );
}

function cell({ mark, run }) {
  const title = [MARKS[mark], run].filter(Boolean).join(" · ");
  return h("i.cell", { "data-mark": mark, title }, SIGNS[mark]);
}
