// Reading what was typed. A question is { operation, a, b }, and a number is its digits, units first.
const parsing = (() => {
  const SIGN_NAMES = { "+": "plus", "-": "minus" };
  const withPlainMinus = (text) => text.replace(/[−–]/g, "-");

  // What is wrong with the text, in a sentence; or null if the model can be asked it.
  function fault(typed) {
    const text = withPlainMinus(typed).replace(/=\s*$/, "");
    const symbols = OPERATIONS.map(({ symbol }) => symbol);
    const example = `${"57".slice(0, DIGITS)}${symbols[0]}${"68".slice(0, DIGITS)}`;
    const advice = `Type two whole numbers with ${symbols.join(" or ")} between them, such as ${example}.`;

    if (/(^|[+-])\s*-\s*[0-9]/.test(text)) return "A minus sign cannot stand before a number: this model takes no negative numbers.";
    const signs = text.match(/[+-]/g) ?? [];
    const untrained = signs.find((sign) => !symbols.includes(sign));
    if (untrained) return `The ${SIGN_NAMES[untrained]} sign cannot be used: this model was trained only to ${OPERATIONS[0].name}.`;
    if (text.includes(",")) return "The comma cannot be used. Write each number in digits alone.";
    if (text.includes(".")) return "The decimal point cannot be used: this model takes whole numbers.";
    if (text.includes("=")) return "Type nothing after the equals sign: the model writes the answer.";
    const stray = /[^0-9+\-\s]/u.exec(text);
    if (stray) return `The character ${quoted(stray[0])} cannot be used. ${advice}`;
    if (signs.length > 1) return `There is more than one sign. ${advice}`;

    const numbers = text.split(/[+-]/).map((number) => number.trim());
    if (numbers.length < 2 || numbers.includes("")) return advice;
    for (const number of numbers) {
      if (/\s/.test(number)) return `There is a space inside ${quoted(number)}. Write each number in digits alone.`;
      const { length } = number.replace(/^0+/, "");
      if (length > DIGITS) return `${quoted(number)} has ${length} digits, and this model takes numbers of up to ${DIGITS}.`;
    }
    return null;
  }

  // The model's first operation, until the text names another.
  const operationFor = (typed) => OPERATIONS.find(({ symbol }) => withPlainMinus(typed).includes(symbol)) ?? OPERATIONS[0];

  // The text must have no fault.
  function parse(typed) {
    const digitsOf = (number) => [...number.padStart(DIGITS, "0").slice(-DIGITS)].reverse().map(Number);
    const [a, b] = typed.match(/[0-9]+/g).map(digitsOf);
    return { operation: operationFor(typed), a, b };
  }

  return { fault, operationFor, parse };
})();
