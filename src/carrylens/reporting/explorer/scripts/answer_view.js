// The worked sum beside the model's answer, and the sentences about it. Each sentence states what
// was computed for this view, and guesses at no cause.
const answerView = (() => {
  const written = (said) => PLACES.map((place) => shownToken(said[place], place)).join("");

  function describeCheckpoint({ step, off }, operation) {
    const score = operation.scores[step];
    if (!score) return namedStep(step);
    const when = score.step === step ? "" : `, as scored at ${namedStep(score.step)}`;
    const how = off.length ? " with everything on" : "";
    return `${namedStep(step)}: ${percent(score.accuracy)} of test ${operation.noun}s right${how}${when}`;
  }

  // A model that guesses is sometimes 1 out by luck. So a carry is named only if the model
  // mostly answers rightly at this step, and carries account for all its wrong digits here.
  function aboutCarries({ state, question, truth, said }, wrong) {
    const { carry, scores } = question.operation;
    const lost = wrong.filter((p) => truth[p].depth > 0 && said[p] === truth[p].plain);
    const extra = wrong.filter((p) => truth[p].depth === 0 && said[p] === truth[p].carried);
    if (!scores[state.step]?.competent || lost.length + extra.length < wrong.length) return [];
    const sentences = [];
    if (lost.length) sentences.push(`At ${namedPlaces(lost)} it wrote what would be right without the ${carry}.`);
    if (extra.length) sentences.push(`At ${namedPlaces(extra)} it wrote what would be right with a ${carry}, but none comes.`);
    return sentences;
  }

  function aboutSwitches({ state, question, truth, said, intact }) {
    const { operation } = question, { carry, noun } = operation;
    if (state.off.length === 0) return [];
    const empty = state.off.filter((name) => TASKS.includes(name) && PLACES.every((p) => neuronsOf(operation, p, name).length === 0));
    const sentences = empty.map((task) => `No neurons were found for ${operation.task_names[task]}, so its switch does nothing.`);
    if (empty.length === state.off.length) return sentences;

    const changed = PLACES.filter((place) => said[place] !== intact[place]);
    if (changed.length) {
      return [...sentences, `With everything on it answers ${written(intact)}, so switching off changed ${namedPlaces(changed)}.`];
    }
    sentences.push("Switching off changed no digit.");
    if (state.replacement === "zero") return sentences;
    if (truth.every(({ depth }) => depth === 0)) {
      sentences.push(`It cannot: this ${noun} has no ${carry}, so each part already has its value without the ${carry}. Choose “zero”, or type a ${noun} that has one.`);
    } else {
      sentences.push(`This replacement removes the ${carry} and leaves the rest of what a part passes on. Choose “zero” to remove all of it.`);
    }
    return sentences;
  }

  // A plus sign needs no task, and nor does the leading 0 of a difference.
  function taskNeeded(operation, { depth, carried }, place) {
    if (place === SIGN_PLACE && depth === 0) return "none";
    if (place === DIGITS && carried === null) return "none";
    return operation.task_names[TASKS[Math.min(depth, 2)]];
  }

  function drawTable({ state, question, truth, said, passes }) {
    const { operation } = question;
    const row = (title, className, text) => tableRow(title, PLACES.map((place) => cell(text(place))), className);
    const marked = (title, digits) => tableRow(title, PLACES.map((place) => {
      const shown = shownToken(digits[place], place);
      return digits[place] === truth[place].digit ? cell(shown) : cell(`${shown}✗`, "wrong");
    }), "digits");
    const rows = [
      row(operation.carry, "small", (p) => (truth[p].depth > 0 ? 1 : "")),
      row("a", "digits", (p) => question.a[p] ?? ""),
      row(`${operation.symbol} b`, "digits", (p) => question.b[p] ?? ""),
      row("answer", "digits total", (p) => shownToken(truth[p].digit, p)),
      marked("model", said),
    ];
    // A probability is never quite 1, though the arithmetic may round it to that.
    rows.push(row("how sure", "small sure", (p) => percent(Math.min(passes[p].confidence, 0.999))));
    if (!rule.whyNot(state, operation)) rows.push(marked("rule", range(PLACES.length).map((place) => rule.at(question, place).digit)));
    rows.push(row("task needed", "small task", (p) => taskNeeded(operation, truth[p], p)));
    find("sum").tBodies[0].replaceChildren(...rows);
    find("negative").hidden = truth[SIGN_PLACE]?.digit !== MINUS;
  }

  function draw(view) {
    const { truth, said } = view;
    const wrong = PLACES.filter((place) => said[place] !== truth[place].digit);
    const verdict = wrong.length ? `wrong at ${namedPlaces(wrong)}` : "right";
    const notes = [...aboutCarries(view, wrong), ...aboutSwitches(view)];
    if (written(said).includes("?")) notes.push("A question mark stands for a token that does not belong at its place.");
    find("status").replaceChildren(make("b", {}, `The model answers ${written(said)}: ${verdict}.`), ...notes.map((note) => ` ${note}`));
    drawTable(view);
  }

  return { describeCheckpoint, draw };
})();
