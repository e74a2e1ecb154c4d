// An answer as Markdown. A model may repeat anyone's text, so none of it can run or fetch.

import DOMPurify from "../vendor/dompurify.js";
import MarkdownIt from "../vendor/markdown-it.js";

const LINK = /^(https?:\/\/|mailto:)/i;
const TAGS = "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong";
const ALLOWED = {
  ALLOWED_TAGS: `${TAGS} table tbody td th thead tr ul`.split(" "),
  ALLOWED_ATTR: ["href", "start"],
  ADD_URI_SAFE_ATTR: ["start"],
  ALLOWED_URI_REGEXP: LINK,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

// Without "reference", a line such as "[1]: prices.pdf" stays in view.
const renderer = new MarkdownIt({ html: false, breaks: true }).disable(["reference", "entity"]);
const { escapeHtml } = renderer.utils;
renderer.validateLink = (address) => LINK.test(address);
renderer.renderer.rules.image = (tokens, at) => {
  const words = escapeHtml(tokens[at].content || "image");
  return `<a href="${escapeHtml(tokens[at].attrGet("src"))}">${words}</a>`;
};
renderer.renderer.rules.th_open = () => "<th>"; // The CSP bars the style that aligns a column.
renderer.renderer.rules.td_open = () => "<td>";
// Models write __init__ and 2*3*4 as they are, and mean no emphasis by it.
renderer.inline.ruler.before("emphasis", "literal", (state, silent) => {
  const [before, next, after] = [-1, 0, 1].map((step) => state.src[state.pos + step] ?? "");
  const isProduct = next === "*" && /[\w)]/.test(before) && /[\d(]/.test(after);
  if (next !== "_" && !isProduct) return false;
  if (!silent) state.pending += next;
  state.pos += 1;
  return true;
});

export function markdown(text) {
  const fragment = DOMPurify.sanitize(renderer.render(text), ALLOWED);
  for (const link of fragment.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return fragment.textContent.trim() ? fragment : text;
}
