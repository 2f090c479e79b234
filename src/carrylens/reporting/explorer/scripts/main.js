// Ties the scripts together: address → controls → result, and controls → address.
// The result is always drawn from what the controls hold, so the two cannot disagree.
function draw() {
  const state = controls.read();
  const operation = parsing.operationFor(state.sum);
  controls.useWordsOf(operation);
  find("failure").hidden = !operation.failure;
  find("when").textContent = answerView.describeCheckpoint(state, operation);
  find("step").setAttribute("aria-valuetext", find("when").textContent);

  const fault = parsing.fault(state.sum);
  showSentences(find("fault"), fault ? [fault] : []);
  find("question").setAttribute("aria-invalid", Boolean(fault));
  find("results").hidden = Boolean(fault);
  if (fault) return find("status").replaceChildren();

  const question = parsing.parse(state.sum);
  const { said, passes } = answering.answer(question, state);
  const intact = state.off.length ? answering.answer(question, { step: state.step }).said : said;
  const view = { state, question, truth: arithmetic.solve(question), said, passes, intact };
  for (const name of find("form").querySelectorAll(".picked-place")) name.textContent = namedPlaces([state.place]);
  answerView.draw(view);
  ruleView.draw(view);
  insideView.draw(view);
}

// The control that is being typed in or dragged. All of that is one step for Back.
let editing = null;

function showAddress() {
  const { state, ignored } = address.read();
  const notice = `The address asks for ${listed(ignored.map(quoted))}, which this page does not offer, so that is ignored.`;
  showSentences(find("notice"), ignored.length ? [notice] : []);
  editing = null;
  controls.set(state);
  draw();
}

function showControls(control) {
  const kept = address.write(controls.read(), { amend: control === editing });
  showSentences(find("notice"), kept ? [] : ["The browser did not let the page change its address, so the address does not hold this view."]);
  draw();
}

// The simplest mistake of the whole, finished model, at the first place that it gets wrong.
function showFailure() {
  const state = controls.read();
  const sum = parsing.operationFor(state.sum).failure;
  const question = parsing.parse(sum), truth = arithmetic.solve(question);
  const { said } = answering.answer(question);
  const place = answering.placesAsWritten.find((p) => said[p] !== truth[p].digit) ?? state.place;
  controls.set({ ...state, sum, step: LAST_STEP, off: [], place });
  showControls(find("failure"));
}

find("form").addEventListener("input", ({ target }) => {
  showControls(target);
  editing = target;
});
find("form").addEventListener("change", () => (editing = null));
find("form").addEventListener("submit", (event) => event.preventDefault());
find("failure").addEventListener("click", showFailure);
addEventListener("popstate", showAddress);
addEventListener("pageshow", showAddress); // by now a browser has put back any old values of the controls

find("form").classList.toggle("many-digits", DIGITS > 7);
find("form").hidden = false;
showAddress();

// For the tests, and for a reader with a console.
window.explorer = {
  answer: (text, options) => answering.answer(parsing.parse(text), options),
  solve: (text) => arithmetic.solve(parsing.parse(text)),
  withoutCarry: (text, place) => arithmetic.withoutCarry(parsing.parse(text), place),
  rule: (text) => range(PLACES.length).map((place) => rule.at(parsing.parse(text), place)),
};
