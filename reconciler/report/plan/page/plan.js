"use strict";

const plan = JSON.parse(document.getElementById("plan").textContent);
const filter = document.getElementById("filter");
const onlyChanged = document.getElementById("only-changed");
const topBar = document.querySelector(".toolbar");

// Only this many rows are drawn at a time, so that the page is as quick with 5,000 nodes as with 50.
const PAGE = 100;
const MOST_NOTICES = 3;
const MOST_MARKS = 6;
const MOST_OPEN_JOBS = 10;
// The kinds of marks, the most important first: the word for each, and its colour.
const KINDS = {
  evict: ["evict", "evict"],
  stuck: ["stuck:", "alert"],
  overbooked: ["overbooked by", "alert"],
  missed: ["no room for", "alert"],
  stop: ["stop", "remove"],
  move: ["move", "change"],
  replace: ["replace", "change"],
  canary: ["canary of", "add"],
  place: ["place", "add"],
  release: ["release", "release"],
  burst: ["release", "release"],
  update: ["update", "change"],
  supposed: ["supposed", "faint"],
};
const RANKS = Object.keys(KINDS);
// The parts of a bar, by their colours, from left to right.
const PARTS = {
  foreign: "not ours",
  kept: "stays",
  change: "moved or changed",
  add: "placed",
  remove: "stopped",
  evict: "evicted",
  release: "released",
};
const RISK_TONES = { Eviction: "evict", evicted: "evict", Deletion: "remove", deleted: "remove", Preview: "faint" };

// ---- Elements and words

// Strings become text nodes, and so are never markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children) made.append(child);
  return made;
}

// An element whose text is not broken within a name or an arrow.
function phrase(tag, className, text) {
  const made = element(tag, className);
  for (const piece of text.split(/(\s+)/)) {
    made.append(piece.length <= 64 && /.[-/].|->/.test(piece) ? element("span", "word", piece) : piece);
  }
  made.normalize();
  return made;
}

const number = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const fromTo = (from, to) => (from === to ? from : `${from} → ${to}`);

function amount(value, resource) {
  if (plan.resources[resource] !== "memory") return number(value);
  return value < 1024 ? `${value}Mi` : `${number(value / 1024)}Gi`;
}

function described(amounts) {
  return amounts.flatMap((value, at) => (value > 0 ? `${plan.resources[at]} ${amount(value, at)}` : [])).join(", ");
}

// Draws the first items, and a button for the next. The keyboard goes on from the first of those.
function drawInPages(parent, items, first, draw) {
  const more = parent.appendChild(element("button", "more"));
  let shown = 0;
  function show(count) {
    const rows = items.slice(shown, (shown += count)).map(draw);
    more.before(...rows);
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    if (shown >= items.length) more.remove();
    return rows[0];
  }
  more.onclick = () => {
    const row = show(PAGE);
    row.tabIndex = -1;
    row.focus();
  };
  show(first);
}

// ---- Loads. A load is the capacity of one resource before or after the plan, and the parts that use it.

const usedOf = (load) => sum(Object.values(load.parts));

function nodeLoad(node, resource, side) {
  const parts = { foreign: node.foreign[resource], kept: node[side][resource] };
  for (const { kind, gives, takes } of node.marks) {
    const value = kind === "burst" ? 0 : (side === "before" ? gives : takes)?.[resource];
    if (!value) continue;
    parts[KINDS[kind][1]] = (parts[KINDS[kind][1]] ?? 0) + value;
    parts.kept -= value;
  }
  return { capacity: node.capacity[resource], parts };
}

// Only ready nodes count. What one holds beyond its capacity is left out, as it takes no other node's room.
function poolLoad(nodes, resource, side) {
  const load = { capacity: 0, parts: {}, nodes: 0 };
  for (const node of nodes) {
    if (node.status !== "ready" || node.supposed === (side === "before" ? "added" : "drained")) continue;
    const own = nodeLoad(node, resource, side);
    let excess = Math.max(0, usedOf(own) - own.capacity);
    for (const [tone, value] of Object.entries(own.parts)) {
      const cut = Math.min(excess, value);
      load.parts[tone] = (load.parts[tone] ?? 0) + value - cut;
      excess -= cut;
    }
    load.capacity += own.capacity;
    load.nodes += 1;
  }
  return load;
}

// ---- Rows of nodes and pools

function gauge(side, load, scale, resource, isDetailed) {
  const { capacity, parts } = load;
  const [bar, used] = [element("div", "bar"), usedOf(load)];
  const tones = Object.keys(PARTS).filter((tone) => parts[tone] > 0);
  const extent = Math.max(capacity, used);
  const length = (value, whole = extent) => `${(100 * value) / whole}%`;
  bar.style.width = length(extent, scale);
  for (const tone of tones) bar.appendChild(element("i", tone)).style.width = length(parts[tone]);
  if (side !== "start" && used > capacity) bar.appendChild(element("i", "over")).style.width = length(used - capacity);
  const share = element("span", "share", capacity ? `${Math.round((100 * used) / capacity)}%` : "–");
  const whole = element("div", `gauge ${side}`, element("span", "", side), bar, share);
  if (side === "start") return [whole, element("div", "parts", `${amount(used, resource)} more to start, then released`)];
  const amounts = tones.map((tone) => `${PARTS[tone]} ${amount(parts[tone], resource)}`).join(", ");
  return isDetailed ? [whole, element("div", "parts", amounts)] : [whole];
}

// All bars of one resource have one scale, which grows so that none is ever cut off.
function cell(resource, before, after, burst, isDetailed) {
  const loads = { before, after, ...(burst && { start: { capacity: after.capacity, parts: { release: burst } } }) };
  const scale = Math.max(...Object.values(loads).flatMap((load) => [load.capacity, usedOf(load)]));
  if (!scale) return [];
  const [from, to] = [before, after].map((load) => amount(usedOf(load), resource));
  const [had, has] = [before, after].map((load) => ` of ${amount(load.capacity, resource)}`);
  const title = phrase("b", "", plan.resources[resource]);
  const totals = element("div", "totals", title, " ", had === has ? fromTo(from, to) + has : fromTo(from + had, to + has));
  const gauges = Object.entries(loads).flatMap(([side, load]) => gauge(side, load, scale, resource, isDetailed));
  return [element("div", "cell", totals, ...gauges)];
}

// A button that shows more, and then hides it again. `draw` returns its words.
function toggle(subject, draw) {
  const button = element("button", "");
  function set(isOpen) {
    button.textContent = draw(isOpen);
    button.setAttribute("aria-label", `${button.textContent}: ${subject}`);
    button.setAttribute("aria-expanded", isOpen);
    button.onclick = () => set(!isOpen);
  }
  set(false);
  return button;
}

function row(name, detail, cellsOf, marks) {
  const chip = ({ kind, text }) => phrase("span", `mark ${KINDS[kind]?.[1] ?? "faint"}`, text);
  const [cells, chips] = [element("div", "cells"), element("div", "marks", ...marks.slice(0, MOST_MARKS).map(chip))];
  function drawCells(isDetailed) {
    cells.replaceChildren(...plan.resources.flatMap((_, resource) => cellsOf(resource, isDetailed)));
    return isDetailed ? "hide amounts" : "amounts";
  }
  function drawRest(isShown) {
    while (chips.children[MOST_MARKS + 1]) chips.lastChild.remove();
    if (isShown) chips.append(...marks.slice(MOST_MARKS).map(chip));
    return `${isShown ? "hide " : ""}${marks.length - MOST_MARKS} more`;
  }
  if (marks.length > MOST_MARKS) chips.append(toggle(name, drawRest));
  const title = element("span", "", phrase("b", "", name), " ", phrase("small", "", detail));
  return element("div", "row", element("div", "name", title, toggle(name, drawCells)), cells, chips);
}

function nodeRow(node) {
  const cellsOf = (resource, isDetailed) => {
    const burst = sum(node.marks.map(({ kind, gives }) => (kind === "burst" ? gives[resource] : 0)));
    return cell(resource, nodeLoad(node, resource, "before"), nodeLoad(node, resource, "after"), burst, isDetailed);
  };
  // What the filter found must not be among the marks that are left out.
  const isFound = ({ text }) => words.some((word) => text.toLowerCase().includes(word));
  const marks = [...node.marks].sort((a, b) => isFound(b) - isFound(a));
  return row(node.name, node.status === "ready" ? node.pool : `${node.pool} · ${node.status}`, cellsOf, marks);
}

function poolRow({ name, nodes }) {
  const loads = plan.resources.map((_, resource) => ["before", "after"].map((side) => poolLoad(nodes, resource, side)));
  const marks = loads.flatMap((sides, resource) => {
    const free = fromTo(...sides.map((load) => amount(load.capacity - usedOf(load), resource)));
    return sides.some((load) => load.capacity) ? { text: `free ${plan.resources[resource]} ${free}` } : [];
  });
  const excess = described(plan.resources.map((_, resource) => sum(nodes.map((node) => node.excess[resource]))));
  if (excess) marks.unshift({ kind: "overbooked", text: `overbooked by ${excess}` });
  const ready = `${fromTo(...loads[0].map((load) => number(load.nodes)))} ready`;
  return row(name, ready, (resource, isDetailed) => cell(resource, ...loads[resource], 0, isDetailed), marks);
}

// ---- Quotas, jobs and notices

function quotaRow({ name, resource, facts }) {
  const chips = facts.map((fact) => element("span", `mark ${/^(over|waiting) /.test(fact) ? "alert" : "faint"}`, fact));
  return element("div", "quota marks", phrase("b", "", name), phrase("small", "", resource), ...chips);
}

function jobRow({ lines: [[heading], ...lines], facts, risk }, isOpen) {
  const mark = risk ? [element("span", `mark ${RISK_TONES[risk] ?? "alert"}`, risk), " "] : [];
  const summary = element("summary", "", phrase("b", "", heading.trim()), " ", ...mark, phrase("small", "", facts));
  const fold = element("details", "", summary);
  fold.ontoggle = () => {
    if (!fold.open || fold.childElementCount > 1) return;
    for (const [text, tone] of lines) {
      const line = fold.appendChild(phrase("div", tone, text.replace(/^ {2}/, "") || " "));
      line.style.setProperty("--hang", `${Math.min(Math.max(text.search(/\S/), 4), 14)}ch`);
    }
  };
  fold.open = isOpen;
  fold.ontoggle();
  return fold;
}

function drawNotices() {
  for (const kind of new Set(plan.notices.map(([kind]) => kind))) {
    const list = document.getElementById("notices").appendChild(element("div", RISK_TONES[kind] ?? "alert"));
    const draw = ([, text]) => element("p", "notice", element("b", "", `${kind}: `), phrase("span", "", text));
    drawInPages(list, plan.notices.filter(([one]) => one === kind), MOST_NOTICES, draw);
  }
}

// ---- The filter

let words = [];
const lower = (texts) => texts.join("\n").toLowerCase();
const shortName = (job) => job.slice(job.indexOf("/") + 1);
const poolOf = new Map(plan.nodes.map((node) => [node.name, node.pool]));
const nodeNames = new Set([...poolOf.keys(), ...plan.jobs.flatMap((job) => job.nodes)].map((name) => name.toLowerCase()));

// `names` are those that put an item first. With `nodesOf`, a word that is a node's whole name means that node only.
function section(id, items, { names, texts, nodesOf, admits = () => true, draw }) {
  const whole = document.getElementById(id);
  const [counts, card] = [document.querySelectorAll(`#${id} h2 small, [href="#${id}"] span`), whole.querySelector(".card")];
  const setOf = (names) => new Set(names.map((name) => name.toLowerCase()));
  let index;
  function search() {
    index ??= items.map((item) => {
      return { item, names: setOf(names(item)), text: lower(texts(item)), nodes: nodesOf && setOf(nodesOf(item)) };
    });
    const has = ({ names, text, nodes }, word) =>
      nodes && nodeNames.has(word) ? nodes.has(word) || names.has(word) : text.includes(word);
    const isExact = ({ names }) => words.some((word) => names.has(word));
    const found = index.filter((entry) => words.every((word) => has(entry, word)));
    return found.sort((a, b) => isExact(b) - isExact(a)).map(({ item }) => item);
  }
  function whyNone(matching) {
    if (matching) return `The box above hides ${number(matching)} that neither change nor need attention.`;
    if (!items.length) return id === "jobs" ? "This plan changes no job." : `This plan knows no ${id}.`;
    const typed = filter.value.trim();
    if (id === "jobs" && nodeNames.has(typed.toLowerCase())) return `No job acts on ${typed} in this plan.`;
    return `No ${id.slice(0, -1)} matches ${words[1] ? "all the words of " : ""}“${typed}”.`;
  }
  // Draws the section anew, and returns it if it has anything to show.
  return () => {
    const matching = words.length ? search() : items;
    const found = matching.filter(admits);
    const count = (found.length < items.length ? `${number(found.length)} of ` : "") + number(items.length);
    for (const one of counts) one.textContent = count;
    card.replaceChildren(...(found.length ? [] : [phrase("p", "none", whyNone(matching.length))]));
    drawInPages(card, found, PAGE, (item) => draw(item, found.length));
    return found.length ? whole : null;
  };
}

// ---- Putting it together

const pools = new Map(plan.pools.map((name) => [name, { name, nodes: [] }]));
for (const node of plan.nodes) {
  node.marks = node.marks.map(([kind, job, count, peers, gives, takes]) => {
    const text = [KINDS[kind][0], job, count > 1 && `×${count}`, peers].filter(Boolean).join(" ");
    return { kind, job, gives, takes, text };
  });
  node.excess = node.capacity.map((capacity, at) => Math.max(0, node.foreign[at] + node.after[at] - capacity));
  if (sum(node.excess)) node.marks.push({ kind: "overbooked", text: `overbooked by ${described(node.excess)}` });
  if (node.supposed) node.marks.push({ kind: "supposed", text: `as if ${node.supposed}` });
  node.marks.sort((a, b) => RANKS.indexOf(a.kind) - RANKS.indexOf(b.kind));
  node.rank = node.marks.length ? RANKS.indexOf(node.marks[0].kind) : RANKS.length + (node.status === "ready");
  pools.get(node.pool).nodes.push(node);
}
const byName = new Intl.Collator("en", { numeric: true }).compare;
plan.nodes.sort((a, b) => a.rank - b.rank || byName(a.name, b.name));

const sections = [
  section("jobs", plan.jobs, {
    names: (job) => [job.name, shortName(job.name)],
    texts: ({ risk, facts, lines, nodes }) => {
      return [risk, facts, ...lines.map(([text]) => text), ...nodes.flatMap((node) => [node, poolOf.get(node)])];
    },
    nodesOf: (job) => job.nodes,
    draw: (job, count) => jobRow(job, count <= MOST_OPEN_JOBS || Boolean(job.risk) || isNamed(job)),
  }),
  section("quotas", plan.quotas, {
    names: (quota) => [quota.name],
    texts: (quota) => [quota.name, quota.resource, ...quota.facts],
    draw: quotaRow,
  }),
  section("pools", [...pools.values()], {
    names: (pool) => [pool.name],
    texts: (pool) => [pool.name, ...pool.nodes.flatMap((node) => [node.name, sum(node.excess) ? "overbooked" : ""])],
    nodesOf: (pool) => pool.nodes.map((node) => node.name),
    draw: poolRow,
  }),
  section("nodes", plan.nodes, {
    names: (node) => [node.name, ...node.marks.flatMap(({ job }) => (job ? [job, shortName(job)] : []))],
    texts: (node) => [node.name, node.pool, node.status, ...node.marks.map(({ text }) => text)],
    admits: (node) => !onlyChanged.checked || node.marks.length > 0,
    draw: nodeRow,
  }),
];

function isNamed({ name }) {
  return words.some((word) => [name, shortName(name)].some((one) => one.toLowerCase() === word));
}

// Returns the first section that has results.
function redraw() {
  words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  return sections.map((draw) => draw()).find(Boolean);
}

// For Back. Left to themselves, browsers fill the controls in late or never, and do not tell.
function remember() {
  history.replaceState([filter.value, onlyChanged.checked], "");
}

[filter.value, onlyChanged.checked] = history.state ?? ["", false];
filter.oninput = () => (redraw() ?? document.getElementById("jobs")).scrollIntoView();
onlyChanged.oninput = sections.at(-1); // the other sections keep what was folded or unfolded
oninput = onhashchange = remember;
// Firefox does not scroll to what has the focus if a part of it shows below the toolbar.
document.querySelector("main").addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible:not(section)")) target.scrollIntoView({ block: "nearest" });
});
document.body.style.setProperty("--cell", plan.resources.length > 2 ? "30%" : "45%");
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--toolbar", `${topBar.offsetHeight}px`);
}).observe(topBar);
if (!plan.quotas.length) for (const one of document.querySelectorAll("#quotas, [href='#quotas']")) one.remove();
const verdict = document.querySelector("h1");
verdict.replaceWith(phrase("h1", "", verdict.textContent));
drawNotices();
redraw();
