// Building elements. A string always becomes a text node, so nobody's text can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** h("button.primary", {onclick}, "Send"). The attributes may be left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, content);
}

function fill(element, classes, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.assign(element.style, value); // The CSP bars the attribute.
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  if (classes.length) element.classList.add(...classes);
  for (const child of content.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const drawnFrom = new WeakMap();

/** Show one child for each item. One whose data is unchanged keeps its focus and its selection. */
export function sync(parent, items, draw) {
  const old = Map.groupBy(parent.children, (child) => drawnFrom.get(child));
  const children = items.filter(Boolean).map((item) => {
    const data = JSON.stringify(item);
    const child = old.get(data)?.shift() ?? draw(item);
    drawnFrom.set(child, data);
    return child;
  });
  for (const stale of [...old.values()].flat()) stale.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

const ICONS = {
  back: "M14 6l-6 6 6 6",
  chart: "M5 20v-8M12 20V4M19 20V9",
  clip: "M19 11l-7.5 7.5a4.2 4.2 0 0 1-6-6l8-8a2.8 2.8 0 0 1 4 4l-8 8a1.4 1.4 0 0 1-2-2L15 7",
  more: "M5 11a1 1 0 1 0 .01 0M12 11a1 1 0 1 0 .01 0M19 11a1 1 0 1 0 .01 0",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M20 20l-4-4",
  chat: "M4 5h16v11H9l-5 4z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  grid: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  menu: "M4 7h16M4 12h16M4 17h16",
  panel: "M4 5h16v14H4zM14 5v14",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8M5 20c1-4 4-5 7-5s6 1 7 5",
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
};

export function icon(name) {
  const path = svg("path", { d: ICONS[name] });
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, path);
}

export function iconButton(name, label, onclick) {
  return h(
    "button.quiet",
    { type: "button", "aria-label": label, title: label, onclick },
    icon(name),
  );
}

export function badge(status, words = status.replaceAll("_", " ")) {
  return h("span.badge", { "data-status": status }, words);
}

export function empty(name, title, words) {
  return h(".empty", icon(name), h("h2", title), h("p", words));
}

/** `choices` holds pairs of a value and its label. */
export function select(label, choices, chosen, onchange) {
  const option = ([value, words]) => h("option", { value, selected: value === chosen }, words);
  return h("select", { "aria-label": label, onchange }, choices.map(option));
}
