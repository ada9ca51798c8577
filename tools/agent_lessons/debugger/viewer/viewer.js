// The request viewer. It fills each <div class="rv"> from the JSON inside it:
//   sides     one conversation, or two to show side by side: {title, turns}
//   switches  what-ifs of the first side: {label, change, turns}
//   start     the turn and the request to open on, from 0
//   view      messages, json or raw, to open on
//   credit    where the replies come from
// Every text goes in as a text node, so nothing that a user or a model wrote can become markup.
(() => {
  "use strict";

  const ORIGINS = {
    instructions: "Instructions",
    memory: "Memory",
    tools: "Tools",
    history: "History",
    passages: "Passages",
    question: "Question",
    calls: "Its own calls",
    results: "Results",
    template: "Template",
  };
  const VIEWS = { messages: "Messages", json: "JSON", raw: "One text" };
  const LONG = 700; // characters, above which a part is folded

  function el(tag, attributes, ...children) {
    const node = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") node.addEventListener(name, value);
      else node.setAttribute(name, value);
    }
    node.append(...children.flat().filter((child) => child || child === 0));
    return node;
  }

  const figures = (number) => number.toLocaleString("en");
  const sum = (parts) => parts.reduce((total, part) => total + part.tokens, 0);
  const plural = (number, noun) => `${figures(number)} ${noun}${number === 1 ? "" : "s"}`;

  // The parts of one request that another does not have.
  function lacking(parts, others) {
    const name = (part) => `${part.role}\n${part.text}`;
    const left = new Map();
    for (const part of others) left.set(name(part), (left.get(name(part)) ?? 0) + 1);
    return parts.filter((part) => {
      const found = left.get(name(part));
      if (found) left.set(name(part), found - 1);
      return !found;
    });
  }

  function lastRequest(turns, call) {
    const calls = turns.flatMap((turn) => turn.calls);
    return calls.slice(0, calls.indexOf(call)).findLast((other) => other.agent === call.agent);
  }

  function bar(shares) {
    const pieces = shares.filter(([, size]) => size > 0).map(([kind, size]) => {
      const piece = el("span", { class: `rv-${kind}` });
      piece.style.flexGrow = size;
      return piece;
    });
    return el("div", { class: "rv-bar", "aria-hidden": "true" }, pieces);
  }

  function sizes(call, parts) {
    const about = call.raw ? "" : "≈";
    const shares = Object.keys(ORIGINS).map((origin) => [
      origin,
      sum(parts.filter((part) => part.origin === origin)),
    ]);
    if (call.raw) shares.at(-1)[1] = call.tokens_in - sum(parts);
    const key = shares.filter(([, size]) => size > 0).map(([origin, size]) =>
      el("li", { class: `rv-${origin}` }, `${ORIGINS[origin]} `, el("b", {}, about + figures(size))));
    const messages = plural(new Set(parts.map((part) => part.number).filter(Boolean)).size, "message");
    const tokens = call.tokens_in === null ? "tokens not counted" : `${plural(call.tokens_in, "token")} in`;
    const cached = call.tokens_cached;
    const hasCache = cached !== null && call.tokens_in !== null;
    return el("div", { class: "rv-sizes" },
      el("div", { class: "rv-total" }, el("b", {}, `${messages}, ${tokens}`), call.agent),
      bar(shares),
      el("ul", { class: "rv-key" }, key),
      hasCache && el("div", { class: "rv-cache" },
        bar([["cached", cached], ["read", call.tokens_in - cached]]),
        `The cache had ${figures(cached)}, so ${figures(call.tokens_in - cached)} were read.`));
  }

  function words(text) {
    const body = el("div", { class: "rv-text" }, text);
    if (text.length <= LONG) return body;
    const start = `${text.slice(0, LONG / 3)}…`;
    body.textContent = start;
    const toggle = el("button", { type: "button", class: "rv-more", "aria-expanded": "false", click() {
      const opens = toggle.getAttribute("aria-expanded") === "false";
      toggle.setAttribute("aria-expanded", opens);
      toggle.textContent = opens ? "Show less" : "Show all";
      body.textContent = opens ? text : start;
    } }, "Show all");
    return el("div", {}, body, toggle);
  }

  function row(part, badge, about) {
    const isGone = badge === "not sent";
    return el("li", { class: `rv-part rv-${part.origin}${isGone ? " rv-gone" : ""}` },
      el("div", { class: "rv-label" },
        el("b", {}, part.number ? `${isGone ? "" : part.number} ${part.role}` : "on offer"),
        el("span", { class: "rv-origin" }, ORIGINS[part.origin]),
        badge && el("span", { class: "rv-badge" }, badge),
        el("span", { class: "rv-count" }, about + plural(part.tokens, "token"))),
      words(part.text));
  }

  // With a switch on, the parts are marked against the unchanged run, and not the last request.
  function messages(call, parts, before, isWhatIf) {
    const added = new Set(before ? lacking(parts, before) : []);
    const rows = parts.map((part) =>
      row(part, added.has(part) && (isWhatIf ? "changed" : "new"), call.raw ? "" : "≈"));
    const isReworded = (old) => [...added].some((part) => part.origin === old.origin);
    for (const old of isWhatIf && before ? lacking(before, parts) : []) {
      if (!isReworded(old)) rows.splice(before.indexOf(old), 0, row(old, "not sent", ""));
    }
    return el("ol", { class: "rv-parts" }, rows);
  }

  function code(label, ...children) {
    return el("div", { class: "rv-code", tabindex: "0", role: "group", "aria-label": label }, children);
  }

  function oneText(call, pool) {
    if (!call.raw) {
      return el("p", { class: "rv-note" },
        "The server's chat template makes one text of this request. Only the course's own model shows it.");
    }
    const letters = [...call.raw.map((number) => pool[number]).join("")];
    const marked = (text) => text.split(/(<\|[^<>\s]*\|>|<\/?(?:think|tool_call)>)/)
      .map((piece, index) => (index % 2 ? el("b", {}, piece) : piece));
    const cached = letters.slice(0, call.cached_characters).join("");
    return el("div", {},
      code("The one text that the model read",
        cached && el("mark", {}, marked(cached)),
        ...marked(letters.slice(call.cached_characters).join(""))),
      cached && el("p", { class: "rv-note" }, "The shaded start was in the cache."));
  }

  function asJson(call, pool) {
    const request = Object.entries(call.request).map(([key, value]) =>
      [key, Array.isArray(value) ? value.map((number) => pool[number]) : value]);
    return code("The request as JSON", JSON.stringify(Object.fromEntries(request), null, 2));
  }

  function answer(label, text, tokens) {
    return text && el("div", { class: "rv-reply" },
      el("div", { class: "rv-label" }, el("b", {}, label),
        tokens && el("span", { class: "rv-count" }, plural(tokens, "token"))),
      words(text));
  }

  function side(data, state, title, turns, unchanged) {
    const turn = turns[state.turn];
    const place = Math.min(state.call, (turn?.calls.length ?? 0) - 1);
    const call = turn?.calls[place];
    const heading = title && el("div", { class: "rv-title" }, title);
    if (!call) {
      return el("div", { class: "rv-side" }, heading,
        el("p", { class: "rv-note" }, "No request was sent in this turn."),
        answer("What the user saw", turn?.error || turn?.reply));
    }
    const partsOf = (one) => one?.parts.map((number) => ({ ...data.pool[number] }));
    const parts = partsOf(call);
    const before = partsOf(unchanged ? unchanged[state.turn]?.calls[place] : lastRequest(turns, call));
    const body = {
      messages: () => messages(call, parts, before, Boolean(unchanged)),
      json: () => asJson(call, data.pool),
      raw: () => oneText(call, data.pool),
    }[state.view]();
    const written = [call.reply.content, ...call.reply.tool_calls].filter(Boolean).join("\n");
    const isLast = place === turn.calls.length - 1;
    const seen = turn.error || turn.reply;
    const remarks = [...call.mends.map((mend) => `The course ${mend}.`), ...(isLast ? turn.notes : [])];
    return el("div", { class: "rv-side" }, heading, sizes(call, parts), body,
      answer("It thought", call.thinking),
      answer(turn.played ? "You replied, as the model" : "The model replied", written, call.tokens_out),
      answer("The call failed", call.error),
      isLast && seen.trim() !== written.trim() && answer("What the user saw", seen),
      remarks.map((remark) => el("p", { class: "rv-note" }, remark)));
  }

  function start(root) {
    const data = JSON.parse(root.querySelector("script").textContent);
    const [turn, call] = data.start ?? [0, 0];
    const state = { turn, call, view: data.view ?? "messages", on: null };
    const body = el("div", { class: "rv-body" });
    const status = el("div", { class: "rv-unseen", role: "status" });
    const hint = el("div", { class: "rv-credit" }, data.credit);
    root.replaceChildren(body, status, ...(data.credit ? [hint] : []));

    // The viewer is drawn again at each change, so the control in use is given the focus again.
    function control(id, attributes, label, change) {
      return el("button", { type: "button", "data-control": id, ...attributes, click() {
        if (attributes["aria-disabled"]) return;
        Object.assign(state, change);
        status.textContent = draw();
        root.querySelector(`[data-control="${id}"]`)?.focus({ preventScroll: true });
      } }, label);
    }

    function stepper(noun, at, count, change) {
      const step = (id, sign, to) => control(`${id}-${noun}`, {
        "aria-label": `${id} ${noun.toLowerCase()}`, "aria-disabled": to < 0 || to >= count,
      }, sign, change(to));
      return count > 1 && el("div", { class: "rv-group" },
        step("Previous", "‹", at - 1), el("span", {}, `${noun} ${at + 1} of ${count}`), step("Next", "›", at + 1));
    }

    function draw() {
      const whatIf = data.switches?.[state.on];
      const sides = whatIf ? [{ title: data.sides[0].title, turns: whatIf.turns }] : data.sides;
      const turns = Math.max(...sides.map((one) => one.turns.length));
      state.turn = Math.min(state.turn, turns - 1);
      const calls = Math.max(1, ...sides.map((one) => one.turns[state.turn]?.calls.length ?? 0));
      const at = Math.min(state.call, calls - 1);
      const switches = (data.switches ?? []).map((one, number) => el("div", { class: "rv-what-if" },
        control(`switch-${number}`, { role: "switch", "aria-checked": state.on === number }, one.label,
          { on: state.on === number ? null : number }),
        el("code", {}, one.change)));
      const views = Object.entries(VIEWS).map(([view, label]) =>
        control(view, { "aria-pressed": state.view === view }, label, { view }));
      const said = sides[0].turns[state.turn]?.said ?? "";
      body.replaceChildren(...switches,
        el("div", { class: "rv-controls" },
          stepper("Turn", state.turn, turns, (to) => ({ turn: to, call: 0 })),
          stepper("Request", at, calls, (to) => ({ call: to })),
          el("div", { class: "rv-group rv-views" }, views)),
        el("div", { class: "rv-said" }, el("b", {}, "You"), words(said)),
        el("div", { class: "rv-sides" }, sides.map((one) =>
          side(data, state, sides.length > 1 && one.title, one.turns, whatIf && data.sides[0].turns))));
      return `Turn ${state.turn + 1}, request ${at + 1}, as ${VIEWS[state.view]}. ${whatIf?.label ?? ""}`;
    }

    draw();
  }

  document.querySelectorAll(".rv").forEach(start);
})();
