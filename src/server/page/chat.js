"use strict";

// Whatever the model or the server says enters the page as text nodes, never as markup.

const SHOWN_POSITIONS = 12;
const BAR_PIXELS = 76;

const byId = (id) => document.getElementById(id);
const conversation = [];
let running = null; // the AbortController of the reply being written

function add(parent, tag, className = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  element.textContent = text;
  return element;
}

// The figures of one reply.
class Statistics {
  sent = performance.now();
  first = null;
  last = null;
  tokens = 0;
  origins = { drafter: 0, lookup: 0, grammar: 0, target: 0 };
  rounds = 0;
  accepted = 0;
  positions = []; // { verified, kept }, by depth in the draft

  record({ token_origins: origins, rounds }) {
    for (const origin of origins) {
      this.last = performance.now();
      this.first ??= this.last;
      this.tokens += 1;
      this.origins[origin] += 1;
    }
    for (const { depth, accepted } of rounds) {
      this.rounds += 1;
      this.accepted += accepted;
      for (let i = 0; i < depth; i += 1) {
        this.positions[i] ??= { verified: 0, kept: 0 };
        this.positions[i].verified += 1;
        this.positions[i].kept += i < accepted ? 1 : 0;
      }
    }
  }

  show() {
    const figure = (value, digits) => (Number.isFinite(value) ? value.toFixed(digits) : "–");
    const started = this.tokens > 0;
    byId("speed").value = figure((1000 * (this.tokens - 1)) / (this.last - this.first), 1);
    byId("per-round").value = figure(started ? 1 + this.accepted / (this.rounds || 1) : NaN, 2);
    byId("first-token").value = figure(started ? (this.first - this.sent) / 1000 : NaN, 2);
    byId("tokens").value = figure(started ? this.tokens : NaN, 0);
    this.showOrigins();
    this.showPositions();
  }

  showOrigins() {
    byId("shares").replaceChildren();
    for (const row of byId("origins").children) {
      const count = this.origins[row.dataset.origin];
      row.querySelector("output").value = count;
      row.hidden &&= count === 0;
      const share = add(byId("shares"), "div");
      share.dataset.origin = row.dataset.origin;
      share.style.flexGrow = count;
    }
  }

  showPositions() {
    byId("positions").replaceChildren();
    this.positions.slice(0, SHOWN_POSITIONS).forEach(({ verified, kept }, i) => {
      const column = add(byId("positions"), "div");
      column.title = `Position ${i + 1}: kept in ${kept} of ${verified} rounds`;
      add(column, "span", "", `${Math.round((100 * kept) / verified)}%`);
      add(column, "div", "bar").style.height = `${(BAR_PIXELS * kept) / verified}px`;
      add(column, "span", "", i + 1);
    });
  }
}

async function call(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (byId("key").value) headers.Authorization = `Bearer ${byId("key").value}`;
  // Under a root path, the page's own address may lack the last slash.
  const folder = location.origin + location.pathname.replace(/\/?$/, "/");
  const response = await fetch(folder + path, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401) {
    byId("key-row").hidden = false;
    throw new Error("This server needs an API key. Enter it under Settings.");
  }
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered ${response.status}.`);
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (unread + read.value).split("\n\n");
    unread = events.pop();
    for (const event of events.filter((text) => text.startsWith("data: {"))) {
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

function requestBody(messages) {
  const system = byId("system").value.trim();
  return JSON.stringify({
    messages: system ? [{ role: "system", content: system }, ...messages] : messages,
    temperature: byId("temperature").valueAsNumber,
    max_tokens: byId("max-tokens").valueAsNumber,
    num_speculative_tokens: byId("speculate").checked ? null : 0,
    stream: true,
    return_token_origins: true,
  });
}

// Keeps the end of the log in view, unless the reader has scrolled away from it.
function following(change) {
  const log = byId("log");
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function addToken(parent, text, origin, className = "") {
  const shown = parent.firstChild ? text : text?.trimStart();
  if (shown) add(parent, "span", className, shown).dataset.origin = origin;
}

const endsInCode = (text) => text.split("```").length % 2 === 0;

async function ask(text) {
  const question = { role: "user", content: text };
  const answer = { role: "assistant", content: "" };
  add(byId("log"), "div", "user", text);
  const turn = add(byId("log"), "div", "assistant");
  const reasoningView = add(turn, "div", "reasoning");
  const answerView = add(turn, "div", "answer");
  byId("log").scrollTop = byId("log").scrollHeight;

  const statistics = new Statistics();
  statistics.show();
  running = new AbortController();
  turn.ariaBusy = "true";
  byId("send").textContent = "Stop";
  try {
    const body = requestBody([...conversation, question]);
    const response = await call("v1/chat/completions", { method: "POST", body, signal: running.signal });
    conversation.push(question, answer);
    for await (const { choices: [choice] } of chunksOf(response)) {
      const origin = choice.token_origins[0] ?? "target";
      const wasInCode = endsInCode(answer.content);
      answer.content += choice.delta.content ?? "";
      const style = wasInCode || endsInCode(answer.content) ? "code" : "";
      following(() => {
        addToken(reasoningView, choice.delta.reasoning, origin);
        addToken(answerView, choice.delta.content, origin, style);
      });
      statistics.record(choice);
      statistics.show();
    }
  } catch (error) {
    if (error.name !== "AbortError") following(() => add(turn, "div", "error", error.message));
  } finally {
    running = null;
    turn.ariaBusy = "false";
    byId("send").textContent = "Send";
  }
}

async function showModel() {
  try {
    byId("model").textContent = (await (await call("v1/models")).json()).data[0].id;
  } catch (error) {
    byId("model").textContent = error.message;
  }
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = byId("message").value.trim();
  if (running) {
    running.abort();
  } else if (text) {
    byId("message").value = "";
    ask(text);
  }
});

byId("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) byId("composer").requestSubmit();
});

byId("clear").addEventListener("click", () => {
  running?.abort();
  conversation.length = 0;
  byId("log").replaceChildren(byId("welcome"));
  new Statistics().show();
});

byId("key").addEventListener("change", showModel);
showModel();
