// The operator's console: signing in, and showing the page that the address names.

import { chatPage } from "./pages/chat.js";
import { inboxPage } from "./pages/inbox.js";
import { testsPage } from "./pages/tests.js";
import { ticketsPage } from "./pages/tickets.js";
import { adoptToken, get, hasToken, session, setToken } from "./parts/api.js";
import { h, iconButton } from "./parts/dom.js";
import { problemToast } from "./parts/problems.js";
import { sidebar } from "./parts/sidebar.js";

const PAGES = new Map([
  ["new", (app, agent) => chatPage(app, { agent })],
  ["threads", (app, threadId) => chatPage(app, { threadId })],
  ["inbox", inboxPage],
  ["tickets", ticketsPage],
  ["tests", testsPage],
]);
const toast = problemToast();
let signedIn = new AbortController();
let navigate = () => {};

async function start() {
  adoptToken();
  if (!hasToken()) return signIn();
  try {
    showConsole(await get("agents"));
  } catch (error) {
    signIn(error.mayPass ? error.message : "That is not the operator's token.");
  }
}

function leave() {
  signedIn.abort();
  signedIn = new AbortController();
  navigate = () => {};
}

function signIn(problem) {
  leave();
  const field = h("input", { type: "password", autocomplete: "off", required: true });
  field.pattern = " *[!-~]+ *";
  const submit = (event) => {
    event.preventDefault();
    setToken(field.value.trim());
    start();
  };
  const form = h(
    "form",
    { onsubmit: submit },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", "Sign in to loopcap"),
    h("p.soft", "Use LOOPCAP_TOKEN, or the token that the server printed when it started."),
    h("label", "Token", field),
    problem && h("p.problem", { role: "alert" }, problem),
    h("button.primary", "Sign in"),
  );
  document.body.replaceChildren(h("main.sign-in", form));
  field.focus();
}

function showConsole(agents) {
  leave();
  const { signal } = signedIn;
  const side = sidebar(agents, signal, () => (setToken(""), signIn()));
  const main = h("main", { tabindex: -1 });
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to the page");
  const shell = h(".shell", skip, side.element, main);
  const showMenu = (open) => {
    shell.classList.toggle("menu-open", open);
    (open ? side.element.querySelector("a") : main).focus();
  };
  shell.append(h(".scrim", { onclick: () => showMenu(false) }));
  side.element.addEventListener("keydown", ({ key }) => key === "Escape" && showMenu(false));
  side.element.addEventListener("click", ({ target }) => {
    if (target.closest("a")?.hash === location.hash) navigate();
  });

  const bar = (title, ...rest) => {
    document.title = `${title} · loopcap`;
    const menu = iconButton("menu", "Menu", () => showMenu(true));
    menu.classList.add("menu");
    return h("header.bar", menu, h("h1", title), rest);
  };
  let page = new AbortController();
  navigate = () => {
    page.abort();
    page = new AbortController();
    const [, name, id] = location.hash.split("/");
    const app = { agents, bar, side, signal: AbortSignal.any([signal, page.signal]) };
    const show = PAGES.get(name) ?? PAGES.get("new");
    main.replaceChildren(show(app, id ? decodeURIComponent(id) : undefined));
    shell.classList.remove("menu-open");
    side.markCurrent();
    const hasKeyboard = matchMedia("(pointer: fine)").matches;
    ((hasKeyboard && main.querySelector(".composer textarea")) || main).focus();
  };
  session.addEventListener("refused", () => signIn("The token has changed."), { signal });
  document.body.replaceChildren(shell, toast);
  navigate();
}

addEventListener("hashchange", () => (adoptToken() ? start() : navigate()));
start();
