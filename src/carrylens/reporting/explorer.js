// The explorer: a sum goes through the model in the page, with chosen parts switched off.
"use strict";

const explorer = (() => {
  const data = JSON.parse(document.getElementById("explorer-data").textContent);
  const { config, checkpoints } = data;
  const digits = config.layout.filter((slot) => slot[0] === "a").length;
  const range = (count) => [...Array(count).keys()];
  const places = range(digits + 1).reverse();
  const TASKS = ["BaseAdd", "UseForceCarry", "UseSum9"];
  const weights = checkpoints.map((checkpoint) =>
    Object.fromEntries(Object.entries(checkpoint.weights).map(([name, text]) => [name, transformer.decode(text)])));
  const neuronsOf = (place, task) => data.neurons.filter((n) => n[0] === place && n[1] === task).map((n) => n.slice(2));

  // Column addition, units first: each place's digit and the depth of the carry that it receives.
  function add(a, b) {
    const digit = [], depth = [0];
    for (const column of range(digits + 1)) {
      const sum = (a[column] ?? 0) + (b[column] ?? 0);
      digit.push((sum + (depth[column] > 0)) % 10);
      depth.push(sum > 9 ? 1 : sum === 9 && depth[column] ? depth[column] + 1 : 0);
    }
    return { digit, depth };
  }

  function parse(text) {
    const match = /^\s*0*(\d+)\s*\+\s*0*(\d+)\s*=?\s*$/.exec(text);
    if (!match) throw new Error("Type two whole numbers with + between them.");
    if (Math.max(match[1].length, match[2].length) > digits) throw new Error(`This model adds numbers of up to ${digits} digits.`);
    return match.slice(1).map((number) => [...number.padStart(digits, "0")].reverse().map(Number));
  }

  // As `Layout.slots_as_read`: the last sign stands in for a hidden answer digit.
  const blank = config.layout.filter((slot) => /^\d/.test(slot)).pop() ?? "0";
  const asRead = (slot) => (config.hidden_places?.some((place) => slot === `c${place}`) ? blank : slot);

  // One place, after the answer digits `c`. Returns its logits and the activations on the way.
  function predict(w, a, b, c, place, change = (layer, kind, x) => x) {
    const slots = config.layout.slice(0, config.layout.indexOf(`c${place}`));
    const tokens = slots.map(asRead).map((slot) => (/^\d/.test(slot) ? Number(slot) : { a, b, c }[slot[0]][slot.slice(1)]));
    const seen = {};
    const logits = transformer.forward(config, w, tokens, (layer, kind, x) => (seen[`${layer} ${kind}`] = change(layer, kind, x)));
    return { logits, seen, slots, tokens };
  }

  // The greedy answer. `heads` are [layer, head] and `tasks` are names; at the position that
  // predicts each digit they are set to zero, or to their value when that digit's carry is absent.
  function run(text, { checkpoint = checkpoints.length - 1, heads = [], tasks = [], zero = true } = {}) {
    const [a, b] = parse(text), truth = add(a, b), w = weights[checkpoint], said = [], steps = [];
    for (const place of config.layout.filter((slot) => slot[0] === "c").map((slot) => Number(slot.slice(1)))) {
      const source = truth.depth[place] ? place - truth.depth[place] : -1;
      const halved = (number) => number.map((digit, column) => (column === source ? digit >> 1 : digit)); // at most 4 + 4
      const donor = zero ? null : predict(w, halved(a), halved(b), said, place).seen;
      const off = { z: heads, "mlp.post": tasks.flatMap((task) => neuronsOf(place, task)) };
      steps[place] = predict(w, a, b, said, place, (layer, kind, x) => {
        for (const [, unit] of (off[kind] ?? []).filter(([own]) => own === layer)) {
          x[unit] = donor ? donor[`${layer} ${kind}`][unit] : kind === "z" ? x[unit].map(() => 0) : 0;
        }
        return x;
      });
      const chances = transformer.softmax(steps[place].logits.slice(0, config.vocabulary));
      steps[place].confidence = Math.max(...chances);
      said[place] = chances.indexOf(steps[place].confidence);
    }
    return { a, b, truth, said, steps };
  }

  // What follows draws that. Controls are made once, so that the keyboard's focus stays put.
  const find = (id) => document.getElementById(`explorer-${id}`);
  const percent = (share) => `${Math.round(100 * share)}%`;
  const shown = (token) => (token < 10 ? String(token) : "?");

  function make(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  const line = (title, cells, className = "") => make("tr", { className }, make("th", { scope: "row" }, title), ...cells);
  const cell = (text, className = "") => make("td", { className }, String(text));
  const control = (label, properties) => make("label", {}, make("input", properties), ` ${label}`);
  const heads = range(config.layers).flatMap((layer) => range(config.heads).map((head) => [layer, head]));
  const headRows = heads.map(([layer, head]) =>
    line(control(config.layers > 1 ? `layer ${layer}, head ${head}` : `head ${head}`, { type: "checkbox", checked: true }), []));
  const taskRows = TASKS.map((task) => line(control(task, { type: "checkbox", checked: true }), []));
  const placeRow = line("place", places.map((place) =>
    make("td", {}, control(place, { type: "radio", name: "place", value: place, checked: place === Math.min(3, digits) }))), "place");
  const refill = (row, cells) => { while (row.cells.length > 1) row.deleteCell(1); row.append(...cells); };
  const switchedOff = (all, rows) => all.filter((_, i) => !rows[i].querySelector("input").checked);

  function drawSum({ a, b, truth, said, steps }) {
    const byPlace = (text, className = () => "") => places.map((place) => cell(text(place), className(place)));
    const wrong = (place) => said[place] !== truth.digit[place];
    find("sum").tBodies[0].replaceChildren(
      line("carry", byPlace((p) => (truth.depth[p] ? 1 : "")), "depth"),
      line("a", byPlace((p) => a[p] ?? ""), "a"),
      line("b", byPlace((p) => b[p] ?? ""), "b"),
      line("answer", byPlace((p) => truth.digit[p]), "answer"),
      line("model", byPlace((p) => shown(said[p]) + (wrong(p) ? "✗" : ""), (p) => (wrong(p) ? "wrong" : "")), "b"),
      line("confidence", byPlace((p) => percent(steps[p].confidence))),
      line("task", byPlace((p) => TASKS[Math.min(truth.depth[p], 2)]), "task"),
    );
    const lost = places.filter((p) => truth.depth[p] && (said[p] + 1) % 10 === truth.digit[p]);
    find("status").textContent =
      `The model answers ${places.map((p) => shown(said[p])).join("")}: ${places.some(wrong) ? "wrong" : "right"}.` +
      (lost.length ? ` The carry is lost at place${lost.length > 1 ? "s" : ""} ${new Intl.ListFormat("en").format(lost.map(String))}.` : "");
  }

  function drawInside({ seen, slots, tokens }, place) {
    find("tokens").replaceChildren(make("td"), make("th", { scope: "col" }, "role"), ...slots.map((slot, k) =>
      make("th", { scope: "col" }, ...(/^\d/.test(slot) ? ["·"] : [make("small", {}, slot), make("br"), shown(tokens[k])]))));
    heads.forEach(([layer, head], i) => {
      const role = data.roles.find((r) => r.place === place && r.layer === layer && r.head === head)?.role ?? "";
      refill(headRows[i], [cell(role, "role"), ...seen[`${layer} pattern`][head].map((share) => {
        const box = cell(share >= 0.05 ? Math.round(100 * share) : "", "share");
        box.style.background = `rgba(86, 180, 233, ${share ** 0.5})`;
        return box;
      })]);
    });
    const levels = TASKS.map((task) => neuronsOf(place, task).map(([layer, n]) => [n, seen[`${layer} mlp.post`][n]]));
    const top = Math.max(1e-9, ...levels.flat().map(([, level]) => level));
    levels.forEach((neurons, i) => {
      const firing = neurons.filter(([, level]) => level > 0).length;
      const squares = neurons.map(([n, level]) => {
        const square = make("i", { title: `neuron ${n}: ${level.toFixed(2)}` });
        square.style.background = `rgba(0, 114, 178, ${Math.max(level / top, 0) ** 0.5})`;
        return square;
      });
      refill(taskRows[i], [cell(neurons.length ? `${firing} of ${neurons.length} fire` : "none found here", "number"), make("td", { className: "neurons" }, ...squares)]);
    });
    for (const name of document.querySelectorAll(".explorer-place")) name.textContent = place;
  }

  function draw() {
    const checkpoint = Number(find("step").value), { step } = checkpoints[checkpoint];
    const scored = data.accuracy.reduce((best, row) => (!best || Math.abs(row[0] - step) < Math.abs(best[0] - step) ? row : best), null);
    const when = `step ${step.toLocaleString("en")}` + (scored ? `, about ${percent(scored[1])} of answers right` : "");
    find("when").textContent = when;
    find("step").setAttribute("aria-valuetext", when);
    try {
      parse(find("question").value);
    } catch (error) {
      find("status").textContent = error.message;
      return find("results").classList.add("stale");
    }
    find("results").classList.remove("stale");
    const off = { heads: switchedOff(heads, headRows), tasks: switchedOff(TASKS, taskRows) };
    const result = run(find("question").value, { checkpoint, ...off, zero: find("replacement").value === "zero" });
    const place = Number(placeRow.querySelector(":checked").value);
    drawSum(result);
    drawInside(result.steps[place], place);
  }

  find("sum").tHead.append(placeRow);
  find("heads").append(...headRows);
  find("tasks").append(...taskRows);
  Object.assign(find("step"), { max: checkpoints.length - 1, value: checkpoints.length - 1 });
  find("step").closest("p").hidden = checkpoints.length < 2;
  find("question").value = ["24652", "24349"].map((number) => number.padStart(digits, "3").slice(-digits)).join("+");
  find("form").addEventListener("input", draw);
  find("form").addEventListener("submit", (event) => event.preventDefault());
  find("form").hidden = false;
  draw();
  return { run };
})();
