// The rule of rules/form.py, run on one question. The tests hold it to `Rule.answer`.
const rule = (() => {
  // Unordered pairs are numbered 0+0, 0+1 ... 0+9, 1+1 ... 9+9.
  const pairNumber = (low, high) => 10 * low - (low * (low + 1)) / 2 + high;
  const ifSum9 = (a, b) => (a + b === 9 ? [a] : []);

  // For each kind of table, the entries that a column's digits add up.
  const LOOK_UPS = {
    by_sum: (a, b) => [a + b],
    by_digit: (a, b) => [a, 10 + b],
    by_pair: (a, b) => [pairNumber(Math.min(a, b), Math.max(a, b))],
    by_sum9_pair: ifSum9,
    gate: ifSum9,
    constant: () => [0],
  };

  // A column's `term` is its vote, or its part of the threshold. Its `gate` is the factor on the
  // votes from further down.
  function lookUp(question, place, column) {
    const a = question.a[column] ?? 0, b = question.b[column] ?? 0;
    let term = 0, gate = 1;
    for (const table of data.rule.tables.filter((table) => table.place === place && table.column === column)) {
      for (const entry of LOOK_UPS[table.kind](a, b)) {
        if (table.kind === "gate") gate += table.entries[entry];
        else term += table.entries[entry];
      }
    }
    return { term, gate };
  }

  // The votes come nearest column first, each as it arrives through the gates above it.
  function at(question, place) {
    const votes = [];
    let signal = 0, gain = 1;
    for (const column of range(place).reverse()) {
      const { term, gate } = lookUp(question, place, column);
      votes.push({ column, vote: gain * term });
      signal += gain * term;
      gain *= gate;
    }
    let threshold = 0;
    for (let column = place; column <= DIGITS; column++) threshold += lookUp(question, place, column).term;
    const carries = place > 0 && signal >= threshold;
    const { plain } = arithmetic.solve(question)[place];
    return { votes, signal, threshold, carries, digit: carries ? (plain + 1) % 10 : plain };
  }

  // Why the rule is no account of this view, or null if it is one.
  function whyNot({ step, off }) {
    if (!data.rule) return data.no_rule;
    if (step !== LAST_STEP) return `It was fitted to the model at ${namedStep(LAST_STEP)}, and says nothing about ${namedStep(step)}.`;
    if (off.length) return "It was fitted to the whole model, and says nothing about one with parts switched off.";
    return null;
  }

  return { at, whyNot };
})();
