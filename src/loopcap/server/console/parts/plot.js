// A bar plot over time, made of plain boxes so that it fits any width. Each bar is a link.

import { h } from "./dom.js";

/**
 * Each of `series` has a `name`, a `tone`, `amounts` for the `spans`, its `total` in words, and
 * `link(span)`, which without a span leads to all of its runs.
 */
export function plot({ title, about, spans, series, word, none, isWide, ceiling = roundedUp }) {
  const heights = spans.map((_, at) => series.reduce((sum, { amounts }) => sum + amounts[at], 0));
  const top = ceiling(Math.max(...heights));
  const mark = (span, at) => (each) => {
    const label = `${span.label} · ${each.name}: ${word(each.amounts[at])}`;
    const style = { height: `${(100 * each.amounts[at]) / top}%` };
    const attributes = { href: each.link(span), title: label, "aria-label": label, tabindex: -1 };
    return each.amounts[at] > 0 && h("a", { ...attributes, "data-tone": each.tone, style });
  };
  const key = ({ name, tone, total, link }) =>
    h("a", { href: link() }, h("i.dot", { "data-tone": tone }), name, total && h("b", total));
  const ticks = [0, spans.length >> 1, spans.length - 1].map((at) => h("span", spans[at].label));
  const drawing = [
    h(
      ".scale",
      [top, top / 2, 0].map((amount) => h("span", word(amount))),
    ),
    h(
      ".bars",
      spans.map((span, at) => h("div", series.map(mark(span, at)))),
    ),
    h(".ticks", ticks),
  ];
  return h(
    `section.card.plot${isWide ? ".wide" : ""}`,
    { "aria-label": title },
    h("header", h("h2", title), h("small", about)),
    top ? [h(".drawing", drawing), h(".legend", series.map(key))] : h("p.none", none),
  );
}

/** The next round number whose half is round too. */
export function roundedUp(amount) {
  const power = 10 ** Math.floor(Math.log10(amount || 1));
  return amount && power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= amount * 0.999_999);
}
