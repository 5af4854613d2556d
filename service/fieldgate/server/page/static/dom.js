// Building the page. Text only ever enters as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const note = (text) => element("p", { class: "note" }, text);

export function table(title, headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const head = element("thead", {}, row("th", headings));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  const grid = element("table", { "aria-label": title }, head, body);
  return [element("h2", {}, title), element("div", { class: "scroll" }, grid)];
}

/** Changes only what differs, so that a live view keeps its focus and scroll, and loses no click. */
export function renew(parent, ...children) {
  for (const old of [...parent.childNodes].slice(children.length)) old.remove();
  children.forEach((fresh, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(fresh);
    else if (old.cloneNode().isEqualNode(fresh.cloneNode())) renew(old, ...fresh.childNodes);
    else old.replaceWith(fresh);
  });
}

/** Leaves a list that has not changed alone, as it may be open. */
export function offer(select, names, chosen = names[0], values = names) {
  const key = JSON.stringify([names, values]);
  if (select.dataset.key !== key) select.replaceChildren(...names.map((name, at) => new Option(name, values[at])));
  select.dataset.key = key;
  select.value = chosen;
}

/** A number input's value. One that is out of range is an error, never another number. */
export function whole(input, name) {
  if (!input.checkValidity()) throw new Error(`${name} must be a whole number from ${input.min} to ${input.max}.`);
  return input.valueAsNumber;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const range = (start, end) => Array.from({ length: end - start }, (_, step) => start + step);

export const rounded = (value, digits = 3) => `${Number(value.toPrecision(digits))}`;
export const percent = (share) => `${rounded(100 * share)}%`;
export const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);
export const titled = (name, unit) => (unit ? `${name} (${unit})` : name);

/** With enough digits to show a change of `step`, so that 101325.3 does not become 101000. */
export function precise(value, step) {
  const [first, last] = [value, step].map((number) => Math.floor(Math.log10(Math.abs(number))));
  if (first >= 15) return rounded(value);
  if (last >= -7 && last <= 0) return value.toFixed(-last);
  const digits = first - last + 1;
  return rounded(value, Math.min(Math.max(digits || 0, 2), 15));
}
