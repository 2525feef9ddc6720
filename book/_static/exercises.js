// Let a reader check a by-hand exercise in the page, against the key that Python uses.

/**
 * @typedef {object} Part
 * @property {string} ask
 * @property {number | string | boolean} value
 * @property {string} hint
 * @property {number} [within]
 * @property {(string | number)[]} [choices]
 */

/** Read 0.25, 1/4 or 2.5e-1. @type {(text: string) => number} */
function readNumber(text) {
  const plain = text.replaceAll("−", "-").trim();
  const decimal = "([-+]?(?:\\d+\\.?\\d*|\\.\\d+)(?:e[-+]?\\d+)?)";
  const found = plain.match(new RegExp(`^${decimal}(?: */ *${decimal})?$`, "i"));
  return found ? Number(found[1]) / Number(found[2] ?? 1) : Number.NaN;
}

/** @type {(part: Part, text: string) => string} */
function judge({ value, within, hint }, text) {
  if (!text.trim()) return "Not tried.";
  if (within === undefined)
    return text === String(value) ? "Right." : `Not so. ${hint}`;
  // 1,337 could be either of two numbers.
  if (text.includes(","))
    return "Write a point for decimals, and no comma in thousands.";
  const gap = readNumber(text) - Number(value);
  if (!Number.isFinite(gap)) return "Give one number, such as 0.125 or 1/8.";
  if (Math.abs(gap) <= within + 1e-9) return "Right.";
  return `Too ${gap > 0 ? "high" : "low"}. ${hint}`;
}

/** @param {Part} part */
function field({ within, choices, value }) {
  if (within !== undefined)
    return Object.assign(document.createElement("input"), { autocomplete: "off" });
  const select = document.createElement("select");
  const options = typeof value === "boolean" ? [true, false] : (choices ?? []);
  select.append(...["", ...options].map((option) => new Option(String(option))));
  return select;
}

/** @param {string} exercise @param {Part[]} parts */
function answerForm(exercise, parts) {
  const form = document.createElement("form");
  Object.assign(form, { className: "iro-answers", ariaLabel: `Exercise ${exercise}` });
  const checks = parts.map((part) => {
    const [label, input] = [document.createElement("label"), field(part)];
    const verdict = document.createElement("output");
    label.append(part.ask, input);
    form.append(label, verdict);
    input.oninput = () => verdict.replaceChildren();
    return () => {
      verdict.value = judge(part, input.value);
      verdict.dataset.verdict = verdict.value;
    };
  });
  form.appendChild(document.createElement("button")).textContent = "Check";
  form.onsubmit = (event) => {
    event.preventDefault();
    for (const check of checks) check();
  };
  return form;
}

addEventListener("DOMContentLoaded", () => {
  const key = JSON.parse(document.getElementById("iro-key")?.dataset.key ?? "{}");
  for (const cell of document.querySelectorAll(".cell.tag_by-hand")) {
    const exercise = cell.textContent?.match(/Exercise ([\d.]+): not tried/)?.[1] ?? "";
    cell.replaceWith(answerForm(exercise, Object.values(key[exercise])));
  }
});
