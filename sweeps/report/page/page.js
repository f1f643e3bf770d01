"use strict";
const stored = (id) => JSON.parse(document.getElementById(id).textContent);
const figures = stored("figures");
const AXIS = { automargin: true, fixedrange: true, zeroline: false, ticklabelstandoff: 4, gridcolor: "#eceff3", linecolor: "#c5cbd3", exponentformat: "e", minexponent: 5 };
const LAYOUT = {
  margin: { l: 8, r: 10, t: 10, b: 8 },
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3a4452" },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
  hovermode: "closest",
  dragmode: false,
};

const axis = (own) => ({ ...AXIS, ...own, title: { ...own.title, standoff: 8 } });

// One chart at a time, so that the page can be read and scrolled meanwhile.
async function drawOpenCharts() {
  document.body.dataset.drawn = "false";
  for (const plot of document.querySelectorAll(".plot")) {
    if (plot.data || plot.closest("details:not([open])")) continue;
    const { data, layout } = figures[plot.dataset.figure];
    const whole = { ...LAYOUT, ...layout, xaxis: axis(layout.xaxis), yaxis: axis(layout.yaxis) };
    await Plotly.newPlot(plot, data, whole, { displayModeBar: false, responsive: true });
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "true";
}
let drawing = drawOpenCharts();
for (const part of document.querySelectorAll("details")) {
  part.addEventListener("toggle", () => { drawing = drawing.then(drawOpenCharts); });
}

const PAGE_ROWS = 20, RANK = 0, SCORE = 5, SPREAD = 6, PARAMETERS = 8;
const FILTER_COLUMNS = ["rank", "trial", "family", "status", "epochs"];
const trials = document.getElementById("trials"), rankedRows = stored("rows");
const [heads, body, filter] = [trials.querySelectorAll("th"), trials.querySelector("tbody"), trials.querySelector("input")];
const [previous, next] = trials.querySelectorAll(".pager button");
const scores = new Intl.NumberFormat("en", { minimumSignificantDigits: 4, maximumSignificantDigits: 4 });
const formatted = (value) => (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e7) ? value.toExponential(3) : scores.format(value));
let page = 0, rows = rankedRows;

const formatCell = (cell, column) => (cell === null ? "" : column === SCORE || column === SPREAD ? formatted(cell) : String(cell));
const normalize = (text) => String(text ?? "").toLowerCase().replace(/\s/g, "");
const isEqual = (actual, expected) => actual === expected || (actual !== "" && Number(actual) === Number(expected));

// `name=value` and numbers match whole values. Other words match any part of a row's text.
function matchesTerm(row, term) {
  const [, name, expected] = term.match(/^([^=]+)=(.*)$/) ?? [];
  if (name) {
    const fields = [...FILTER_COLUMNS.map((key, column) => [key, row[column]]), ...Object.entries(row[PARAMETERS])];
    return fields.some(([key, value]) => normalize(key) === name && (!expected || isEqual(normalize(value), expected)));
  }
  const text = row.slice(0, PARAMETERS).map(formatCell).join(" ").toLowerCase();
  if (!Number.isFinite(Number(term.replaceAll(",", "")))) return text.includes(term);
  return text.split(/[\s=[\]()]+/).some((word) => isEqual(word.replaceAll(",", ""), term.replaceAll(",", "")));
}

function showTrials() {
  const terms = filter.value.toLowerCase().replace(/\s*=\s*/g, "=").replace(/,\s+/g, ",").match(/\S+/g) ?? [];
  const found = rows.filter((row) => terms.every((term) => matchesTerm(row, term)));
  const first = page * PAGE_ROWS, shown = found.slice(first, first + PAGE_ROWS);
  body.replaceChildren();
  for (const row of shown) {
    const line = body.insertRow();
    line.className = row[RANK] === null ? "stopped" : "";
    heads.forEach((head, column) => {
      const cell = line.insertCell();
      cell.textContent = formatCell(row[column], column);
      cell.dataset.label = head.textContent;
    });
  }
  trials.querySelector("output").textContent = `${shown.length && first + 1} to ${first + shown.length} of ${found.length.toLocaleString("en")}`;
  previous.disabled = page === 0;
  next.disabled = first + PAGE_ROWS >= found.length;
}

heads.forEach((head, column) => head.addEventListener("click", () => {
  const direction = head.ariaSort === "ascending" ? -1 : 1;
  heads.forEach((other) => other.removeAttribute("aria-sort"));
  head.ariaSort = direction > 0 ? "ascending" : "descending";
  const behind = (row) => (row[column] === null ? 2 : column === SCORE && row[RANK] === null ? 1 : 0);
  rows = rankedRows.toSorted((a, b) => behind(a) - behind(b) || direction * ((a[column] > b[column]) - (a[column] < b[column])));
  page = 0;
  showTrials();
}));
filter.addEventListener("input", () => { page = 0; showTrials(); });
for (const button of [previous, next]) {
  button.addEventListener("click", () => { page += Number(button.dataset.step); showTrials(); });
}
// After Back, the browser restores the filter's text without an input event.
addEventListener("pageshow", () => setTimeout(showTrials));
heads[RANK].ariaSort = "ascending";
showTrials();
