// Reading a typed sum, and doing it by hand. Numbers are arrays of digits, units first.
const arithmetic = (() => {
  // What is wrong with the text, in a sentence; or null if the model can be asked it.
  function fault(text) {
    const example = `such as ${"57".slice(0, DIGITS)}+${"68".slice(0, DIGITS)}`;
    const sum = text.replace(/=\s*$/, "");
    if (/[-−–]/.test(sum)) return "The minus sign cannot be used: this model was trained only to add, and on no negative number.";
    if (sum.includes(",")) return "The comma cannot be used. Write each number in digits alone.";
    if (sum.includes(".")) return "The decimal point cannot be used: this model takes whole numbers.";
    if (sum.includes("=")) return "Type nothing after the equals sign: the model writes the answer.";
    const stray = /[^0-9+\s]/u.exec(sum);
    if (stray) return `The character ${quoted(stray[0])} cannot be used. Type two whole numbers, ${example}.`;

    const numbers = sum.split("+").map((number) => number.trim());
    if (numbers.length > 2) return "There is more than one plus sign, and this model takes two numbers.";
    if (numbers.length < 2 || numbers.includes("")) return `Type two whole numbers with + between them, ${example}.`;
    for (const number of numbers) {
      if (/\s/.test(number)) return `There is a space inside ${quoted(number)}. Write each number in digits alone.`;
      const { length } = number.replace(/^0+/, "");
      if (length > DIGITS) return `${quoted(number)} has ${length} digits, and this model takes numbers of up to ${DIGITS}.`;
    }
    return null;
  }

  // The text must have no fault.
  function parse(text) {
    const digitsOf = (number) => [...number.padStart(DIGITS, "0").slice(-DIGITS)].reverse().map(Number);
    const [a, b] = text.match(/[0-9]+/g).map(digitsOf);
    return { a, b };
  }

  // For each place: its digit; the digit if no carry came; and the depth of the carry that comes,
  // which is how many columns it has travelled, or 0 for none.
  function solve({ a, b }) {
    const places = [];
    let depth = 0;
    for (const column of range(DIGITS + 1)) {
      const sum = (a[column] ?? 0) + (b[column] ?? 0);
      const carry = depth > 0 ? 1 : 0;
      places.push({ digit: (sum + carry) % 10, plain: sum % 10, depth });
      if (sum > 9) depth = 1;
      else if (sum === 9 && carry) depth += 1;
      else depth = 0;
    }
    return places;
  }

  // The same question, but no carry reaches the place: both digits of the column that the carry
  // came from are halved, which leaves at most 4 + 4.
  function withoutCarry(question, place) {
    const { depth } = solve(question)[place];
    if (depth === 0) return question;
    const halved = (number) => number.with(place - depth, Math.floor(number[place - depth] / 2));
    return { a: halved(question.a), b: halved(question.b) };
  }

  return { fault, parse, solve, withoutCarry };
})();
