// The operator's console: signing in, and showing the page that the address names.

import { chatPage } from "./pages/chat.js";
import { inboxPage } from "./pages/inbox.js";
import { overviewPage } from "./pages/overview.js";
import { testsPage } from "./pages/tests.js";
import { threadsPage } from "./pages/threads.js";
import { ticketsPage } from "./pages/tickets.js";
import { adoptToken, currentToken, decoded, get, session, setToken } from "./parts/api.js";
import { empty, h, iconButton } from "./parts/dom.js";
import { problemToast } from "./parts/problems.js";
import { sidebar } from "./parts/sidebar.js";
import { fitAboveKeyboard } from "./parts/talk.js";

// Each takes the app, the id in the address, and the address's parameters.
const PAGES = new Map([
  ["new", (app, agent, { owner }) => chatPage(app, { agent, owner })],
  [
    "threads",
    (app, threadId, asked) =>
      threadId ? chatPage(app, { threadId, runId: asked.run }) : threadsPage(app, asked),
  ],
  ["overview", overviewPage],
  ["inbox", inboxPage],
  ["tickets", ticketsPage],
  ["tests", testsPage],
]);
const toast = problemToast();
let signedIn = new AbortController();
let navigate = () => {};

async function start() {
  adoptToken();
  leave();
  try {
    const me = await get("me");
    if (me.owner !== null) return refused({ needsSignIn: !currentToken() });
    const [agents, threads] = await Promise.all(["agents", "threads?limit=1"].map(get));
    if (!location.hash) history.replaceState(null, "", threads.length ? "#/overview" : "#/new");
    showConsole({ agents, me });
  } catch (error) {
    refused(error);
  }
}

function refused({ needsSignIn, mayPass, message }) {
  if (!needsSignIn) {
    return signIn(mayPass ? message : currentToken() && "That is not the operator's token.");
  }
  leave();
  setToken("");
  const words = "Sign in to the application as an operator, then reload this page.";
  document.body.replaceChildren(h("main", empty("person", "Please sign in first", words)));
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

function showConsole(served) {
  leave();
  const { signal } = signedIn;
  const side = sidebar(served, signal, () => (setToken(""), start()));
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
    const [route, parameters] = location.hash.split(/\?(.*)/);
    const [, name, id] = route.split("/");
    const asked = Object.fromEntries(new URLSearchParams(parameters));
    const app = { ...served, bar, side, signal: AbortSignal.any([signal, page.signal]) };
    const show = PAGES.get(name) ?? overviewPage;
    main.replaceChildren(show(app, id ? decoded(id) : undefined, asked));
    shell.classList.remove("menu-open");
    side.markCurrent();
    const hasKeyboard = matchMedia("(pointer: fine)").matches;
    ((hasKeyboard && main.querySelector(".composer textarea, [name=q]")) || main).focus();
  };
  session.addEventListener("refused", ({ detail }) => refused(detail), { signal });
  document.body.replaceChildren(shell, toast);
  navigate();
}

addEventListener("hashchange", () => (adoptToken() ? start() : navigate()));
fitAboveKeyboard();
start();
