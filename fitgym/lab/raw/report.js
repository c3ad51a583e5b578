// The table of curves. Only one page of rows is in the document, so that a large study opens at once.
"use strict";
const PAGE = 50;
const element = (id) => document.getElementById(id);
const columns = JSON.parse(element("fits").textContent);
const statuses = columns.find((column) => column.name === "status").values;
const texts = columns.filter((column) => column.isText);
const order = statuses.map((_, row) => row);
const collator = new Intl.Collator("en", { numeric: true });
let shown = order;
let page = 0;

function add(parent, tag, text, className) {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

function number(value, name) {
  if (value === null) return "";
  if (value >= 1e300) return "\u221e";
  if (name === "r2") return value.toFixed(4);
  if (["curve", "row", "column"].includes(name)) return String(value);
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return value.toExponential(2).replace("e+", "e");
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

function draw() {
  const body = element("rows");
  body.replaceChildren();
  for (const row of shown.slice(page * PAGE, (page + 1) * PAGE)) {
    const line = add(body, "tr", "");
    for (const { name, isText, values, low, high } of columns) {
      if (name === "status") {
        add(add(line, "td", ""), "span", values[row], `status ${values[row]}`);
      } else if (isText) {
        add(line, "td", values[row], name);
      } else {
        const cell = add(line, "td", number(values[row], name), "n");
        if (low && low[row] !== null) add(cell, "small", `${number(low[row])} to ${number(high[row])}`);
      }
    }
  }
  const last = Math.min((page + 1) * PAGE, shown.length);
  element("place").textContent = `${Math.min(page * PAGE + 1, last)} to ${last} of ${number(shown.length, "row")}`;
  element("previous").disabled = page === 0;
  element("next").disabled = last === shown.length;
}

function filter() {
  const words = element("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const status = element("status").value;
  const holds = (row, word) => texts.some((column) => column.values[row].toLowerCase().includes(word));
  shown = order.filter((row) => (!status || statuses[row] === status) && words.every((word) => holds(row, word)));
  page = 0;
  draw();
}

function sort({ isText, values }, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of element("titles").children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = isText ? collator.compare : (a, b) => a - b;
  // Rows without a value come last, either way.
  order.sort((a, b) => (values[a] === null) - (values[b] === null) || sign * compare(values[a], values[b]));
  filter();
}

for (const column of columns) {
  const heading = add(element("titles"), "th", "", column.isText ? "" : "n");
  add(heading, "button", column.title);
  heading.addEventListener("click", () => sort(column, heading));
}
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  element(id).addEventListener("click", () => {
    page += step;
    draw();
  });
}
element("search").addEventListener("input", filter);
element("status").addEventListener("change", filter);
filter();
