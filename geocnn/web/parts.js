"use strict";
// Elements and tables. Strings become text nodes, so a landmark's name can never run as markup.

const data = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(child => child != null && child !== false));
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const count = value => value.toLocaleString("en", {maximumFractionDigits: value < 10 ? 1 : 0});
const percent = value => value == null ? "–" : `${(100 * value).toFixed(1)}%`;
const metres = value => value == null ? "–" : value < 1000 ? `${count(value)} m` : `${count(value / 1000)} km`;
const total = values => values.reduce((sum, value) => sum + value, 0);
const largest = values => values.reduce((most, value) => Math.max(most, value), 1e-9);

const section = (title, about, ...content) =>
  html("section", {}, html("h2", {}, title), about && html("p", {}, about), content);
const legend = entries => html("div", {class: "legend"},
  entries.map(([colour, name]) => html("span", {}, colour && html("i", {style: `background: ${colour}`}), name)));

function show(title, about, ...content) {
  const notice = data.synthetic ? "The demo city is synthetic: nothing here says anything of real posts or places." : "";
  fill(document.querySelector("main"), {}, [
    html("h1", {}, title), html("p", {}, about), html("p", {class: "notice"}, notice), content]);
}

// A column is {name, value: row => what it sorts by, cell: row => what it shows, style}.
function table(columns, rows) {
  const body = html("tbody");
  const draw = rows => body.replaceChildren(...rows.slice(0, 2000).map(row =>
    html("tr", {}, columns.map(column => html("td", {class: column.style ?? ""}, (column.cell ?? column.value)(row))))));
  const headings = columns.map((column, at) => html("th", {class: column.style ?? ""}, html("button", {onclick() {
    const first = column.style === "number" ? "descending" : "ascending";
    const order = headings[at].ariaSort !== first ? first : first === "ascending" ? "descending" : "ascending";
    headings.forEach(heading => heading.ariaSort = heading === headings[at] ? order : null);
    const compare = (a, b) => typeof a === "string" ? a.localeCompare(b) : (a ?? -1) - (b ?? -1);
    draw([...rows].sort((a, b) => compare(column.value(a), column.value(b)) * (order === "ascending" ? 1 : -1)));
  }}, column.name)));
  draw(rows);
  return html("div", {class: "scroll"}, html("table", {}, html("thead", {}, html("tr", {}, headings)), body));
}
const numbers = (name, value, format = count) => ({name, value, cell: row => format(value(row)), style: "number"});
const nameColumn = {name: "Landmark", value: place => place.name, style: "wide"};
