// Shows recorded values, and computes none. Users' text reaches the page through textContent alone.
"use strict";

const byId = (id) => document.getElementById(id);
const { messages, nodes, formulas, times, energy, first, stride, width } = JSON.parse(byId("content").textContent);
const COLOURS = ["#0060a8", "#d55e00", "#007a59", "#a8487f", "#9a6a00", "#2b8fc4"];
const DASHES = [[], [6, 3], [2, 2], [8, 3, 2, 3]];
const MOST_NUMBERS = 24, MOST_LINES = 12, MOST_PILLS = 60;

// The table of numbers: one column after another, each with a value for every sample.

const table = (() => {
  const text = atob(byId("numbers").textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new (width === 4 ? Float32Array : Float64Array)(bytes.buffer);
})();
const column = (index) => table.subarray(index * times.length, (index + 1) * times.length);

function number(value, digits) {
  if (Number.isNaN(value)) return "missing";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
  const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
  return size && (size < 1e-4 || size >= 1e7) ? rounded.toExponential() : String(rounded);
}

function written(series, sample, digits = 5, most = MOST_NUMBERS) {
  if (sample < 0) return "–";
  const row = series.shape.length > 1 ? series.shape.at(-1) : Infinity;
  const parts = series.columns.slice(0, most).map(
    (index, i) => (i === 0 ? "" : i % row ? ", " : " | ") + number(column(index)[sample], digits));
  return parts.join("") + (series.columns.length > most ? " …" : "");
}

// Where the replay stands. `cursor` counts messages from the start of the run; the one that it names has been sent.

const last = times.length * messages.length - 1;
const state = { cursor: 0, grain: "message", node: 0, timer: null };
const sampleNow = () => Math.floor(state.cursor / messages.length);
const placeNow = () => state.cursor % messages.length;

function closes(grain, cursor) {
  const place = cursor % messages.length;
  if (grain === "message" || place === messages.length - 1) return true;
  return grain === "pass" && messages[place].pass !== messages[place + 1].pass;
}

function go(cursor, grain) {
  Object.assign(state, { cursor: Math.max(0, Math.min(last, cursor)), grain });
  show();
}

function step(grain, direction) {
  let cursor = state.cursor + direction;
  while (cursor > 0 && cursor < last && !closes(grain, cursor)) cursor += direction;
  go(cursor, grain);
}

const seek = (sample) => go(sample * messages.length + placeNow(), state.grain);

function play(on) {
  clearInterval(state.timer);
  state.timer = null;
  byId("play").textContent = on ? "Pause" : "Play";
  if (!on) return;
  if (state.cursor === last) go(0, "message");
  state.timer = setInterval(() => {
    step(byId("grain").value, +1);
    if (state.cursor === last) play(false);
  }, 1000 / byId("speed").value);
}

// The diagram. Its groups come in the order of the links and nodes that the content refers to.

const picture = document.querySelector("#diagram > svg");
const linkGroups = [...picture.querySelectorAll(".edge")], nodeGroups = [...picture.querySelectorAll(".node")];
const nodeBoxes = nodeGroups.map((group) => group.getBBox());

function add(parent, tag, attributes = {}, text = "") {
  const child = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return child;
}

const pills = add(picture, "g");
const overlap = (a, b) =>
  Math.max(0, Math.min(a.x + a.width, b.x + b.width) - Math.max(a.x, b.x)) *
  Math.max(0, Math.min(a.y + a.height, b.y + b.height) - Math.max(a.y, b.y));

// A message's value at order 0, on its edge or beside it, wherever that hides least.
function addPill(message, taken) {
  const { shape, columns } = message.value;
  const text = written({ shape: [], columns: columns.slice(0, shape.at(-1)) }, sampleNow(), 3, 3);
  const line = linkGroups[message.link].querySelector(".line"), size = { width: 6.2 * text.length + 8, height: 15 };
  let best = { cost: Infinity };
  for (const [share, aside] of [0, 1, -1].flatMap((aside) => [0.5, 0.3, 0.7].map((share) => [share, aside]))) {
    const at = line.getPointAtLength(share * line.getTotalLength());
    const box = { x: at.x + ((aside - 1) * size.width) / 2, y: at.y - size.height / 2, ...size };
    const cost = taken.reduce((sum, other) => sum + overlap(box, other), 20 * Math.abs(aside));
    if (cost < best.cost) best = { cost, box };
  }
  taken.push(best.box, best.box, best.box); // covering a value is worse than covering a node
  const pill = add(pills, "g", { class: "pill" });
  add(pill, "rect", { ...best.box, rx: 4 });
  add(pill, "text", { x: best.box.x + size.width / 2, y: best.box.y + 11 }, text);
}

// Charts. The lines are drawn once, and copied under the moving cursor.

class Chart {
  static LEFT = 58;

  constructor(canvas) {
    this.canvas = canvas;
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      const after = times.findIndex((_, sample) => this.x(sample) >= event.offsetX);
      seek(after < 0 ? times.length - 1 : after - (after > 0 && this.x(after - 1) + this.x(after) > 2 * event.offsetX));
    };
  }

  x(sample) {
    return Chart.LEFT + ((this.width - Chart.LEFT - 4) * (times[sample] - times[0])) / (times.at(-1) - times[0] || 1);
  }

  plot(columns, colours) {
    const { canvas } = this, height = canvas.clientHeight, floor = height - 18;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.lines = null;
    if (!this.width) return;
    const pen = canvas.getContext("2d", { willReadFrequently: true });
    pen.scale(devicePixelRatio, devicePixelRatio);
    let low = Infinity, high = -Infinity;
    for (const values of columns)
      for (const value of values) if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    Object.assign(pen, { font: "11px sans-serif", fillStyle: "#5f6b76", textAlign: "right", strokeStyle: "#d9dee3" });
    pen.strokeRect(Chart.LEFT, 2, this.width - Chart.LEFT - 4, floor - 2);
    if (low <= high) [[high, 12], [low, floor - 2]].forEach(([value, y]) => pen.fillText(number(value, 4), Chart.LEFT - 5, y));
    pen.fillText(number(times.at(-1), 7), this.width - 4, height - 3);
    pen.textAlign = "left";
    pen.fillText(`time ${number(times[0], 7)}`, Chart.LEFT, height - 3);
    columns.forEach((values, index) => {
      Object.assign(pen, { strokeStyle: colours[index % colours.length], lineWidth: 1.4, lineJoin: "round", lineCap: "round" });
      pen.setLineDash(times.length > 2000 ? [] : DASHES[index % DASHES.length]);
      pen.beginPath();
      values.forEach((value, sample) => {
        if (!Number.isFinite(value)) return;
        const point = [this.x(sample), floor - 4 - (floor - 10) * (high > low ? (value - low) / (high - low) : 0.5)];
        if (!Number.isFinite(values[sample - 1])) pen.moveTo(point[0] - 0.5, point[1]);
        pen.lineTo(...point);
      });
      pen.stroke();
    });
    this.lines = pen.getImageData(0, 0, canvas.width, canvas.height);
  }

  mark(sample) {
    if (!this.lines) return;
    const pen = this.canvas.getContext("2d");
    pen.putImageData(this.lines, 0, 0);
    pen.fillStyle = "#c81e1e";
    pen.fillRect(this.x(sample) - 0.75, 2, 1.5, this.canvas.clientHeight - 20);
  }
}

const historyChart = new Chart(byId("history")), energyChart = new Chart(byId("energy"));

// The unit's panel. `readouts` are the parts of it that follow the cursor.

let readouts = [];

function addFormula(parent, tag, term) {
  const holder = add(parent, tag);
  holder.style.color = term.colour;
  holder.innerHTML = formulas[term.formula]; // outlines that the library typeset, with no user's text in them
}

function choose(index) {
  const unit = nodes[(state.node = index)];
  nodeGroups.forEach((group, i) => group.classList.toggle("chosen", i === index));
  byId("unit-name").textContent = unit.name;
  byId("unit-kind").textContent = unit.kind;
  byId("unit").hidden = !unit.terms;
  for (const id of ["equation", "inputs", "fields", "key"]) byId(id).replaceChildren();
  readouts = [];
  for (const term of unit.terms ?? []) {
    addFormula(byId("equation"), "span", term);
    const places = messages.flatMap((message, place) => (message.edge === term.edge ? [place] : []));
    if (!places.length) continue;
    const row = add(byId("inputs"), "tr");
    addFormula(row, "td", term);
    add(row, "td", {}, `from ${messages[places[0]].source}`);
    const cell = add(row, "td", { class: "value" });
    readouts.push(() => {
      const place = places.findLast((place) => place <= placeNow());
      cell.textContent = written(messages[place ?? places.at(-1)].value, standing(place ?? Infinity));
    });
  }
  // A unit has its new value once it has sent a message in this sample.
  const sends = messages.findIndex((message) => message.source === unit.name);
  for (const [field, series] of Object.entries(unit.fields ?? {})) {
    add(byId("fields"), "dt", {}, field.replace(/^weighted_/, "weighted ") + (field === unit.history ? " (charted)" : ""));
    const cell = add(byId("fields"), "dd");
    const ready = sends < 0 || field === "prediction" ? messages.length - 1 : sends;
    readouts.push(() => (cell.textContent = written(series, standing(ready))));
  }
  const columns = unit.fields?.[unit.history]?.columns.slice(0, MOST_LINES) ?? [];
  for (let i = 0; columns.length > 1 && i < columns.length; i++)
    add(byId("key"), "span", {}, `${["—", "– –", "···", "–·–"][i % 4]} ${unit.labels[i] ?? i}`).style.color = COLOURS[i % COLOURS.length];
  historyChart.plot(columns.map(column), COLOURS);
  energyChart.plot(energy.columns.map(column), ["#1f2933"]);
  show();
}

// The sample whose value stands now, for something that is renewed at one place in each sample. -1 if none is held.
const standing = (place) => (place <= placeNow() ? sampleNow() : stride === 1 ? sampleNow() - 1 : -1);

const rows = messages.map((message, place) => {
  const row = add(byId("messages"), "tr");
  for (const text of [message.pass, message.source, message.sign > 0 ? "+" : "−", message.target, ""]) add(row, "td", {}, text);
  row.onclick = () => manually(() => go(sampleNow() * messages.length + place, "message"));
  return row;
});

function show() {
  const sample = sampleNow(), place = placeNow();
  let opening = place;
  while (opening > 0 && !closes(state.grain, opening - 1)) opening--;
  for (const group of linkGroups) group.classList.remove("sent", "active");
  pills.replaceChildren();
  const taken = [...nodeBoxes];
  messages.forEach((message, i) => {
    const standing = i > place ? "waiting" : i >= opening ? "active" : "sent";
    rows[i].className = standing;
    rows[i].lastChild.textContent = i > place ? "" : written(message.value, sample);
    if (i <= place) linkGroups[message.link].classList.add(standing);
    if (standing === "active" && place - opening < MOST_PILLS) addPill(message, taken);
  });
  const log = byId("log");
  log.scrollTop = rows[place].offsetTop - log.clientHeight * (opening < place ? 0.85 : 0.5);
  byId("status").textContent = `Sample ${first + stride * sample}, time ${number(times[sample], 10)}, ` +
    `${messages[place].pass} pass, message ${place + 1} of ${messages.length}`;
  byId("scrub").value = sample;
  byId("energy-value").textContent = written(energy, sample, 6);
  for (const readout of readouts) readout();
  historyChart.mark(sample);
  energyChart.mark(sample);
}

// Buttons and keys.

function manually(action) {
  play(false);
  action();
}

for (const grain of ["message", "pass", "sample"]) {
  byId(`next-${grain}`).onclick = () => manually(() => step(grain, +1));
  byId(`back-${grain}`).onclick = () => manually(() => step(grain, -1));
}
byId("play").onclick = () => play(!state.timer);
byId("speed").onchange = () => play(Boolean(state.timer));
byId("scrub").max = times.length - 1;
byId("scrub").oninput = (event) => seek(Number(event.target.value));
nodeGroups.forEach((group, index) => {
  Object.entries({ tabindex: 0, role: "button" }).forEach(([name, value]) => group.setAttribute(name, value));
  group.onclick = () => choose(index);
  group.onkeydown = (event) => event.key === "Enter" && choose(index);
});
picture.setAttribute("role", "group");
picture.style.minWidth = `${0.6 * picture.viewBox.baseVal.width}px`; // a large circuit scrolls, and stays legible

document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
  const grain = event.shiftKey ? "pass" : "message";
  const action = {
    ArrowRight: () => step(grain, +1),
    ArrowLeft: () => step(grain, -1),
    PageDown: () => step("sample", +1),
    PageUp: () => step("sample", -1),
    Home: () => go(0, "message"),
    End: () => go(last, "sample"),
  }[event.key];
  if (!action && event.key !== " ") return;
  event.preventDefault();
  if (action) manually(action);
  else play(!state.timer);
};
window.onresize = () => choose(state.node);

choose(Math.max(0, nodes.findIndex((unit) => ["hidden", "autonomous", "categorical"].includes(unit.kind))));
