// Shows each table of report_tables.py a page at a time. Data reaches the document only through textContent.
"use strict";

const PAGE_ROWS = 20;
const FORMATS = {
  text: (value) => value,
  position: String,
  count: (value) => value.toLocaleString("en"),
  share: (value) => `${(100 * value).toFixed(1)}%`,
  score: (value) => value.toFixed(3),
};
// It puts "class 9" before "class 10".
const collator = new Intl.Collator("en", { numeric: true });

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

class TableView {
  constructor(table) {
    this.columns = table.columns;
    this.all = [...this.columns[0].values.keys()]; // The numbers of the rows, in their first order.
    this.sorted = this.all;
    this.searched = null; // Each row's text in lower case, once a filter needs it.

    this.section = document.querySelector("template").content.firstElementChild.cloneNode(true);
    this.section.id = table.id;
    this.find("h2").textContent = table.title;
    this.find(".note").textContent = table.note;
    this.find("thead tr").append(...this.columns.map((column) => this.heading(column)));
    this.find("input").addEventListener("input", () => this.filter());
    this.find(".previous").addEventListener("click", () => this.show(this.start - PAGE_ROWS));
    this.find(".next").addEventListener("click", () => this.show(this.start + PAGE_ROWS));
    this.filter();
  }

  find(selector) {
    return this.section.querySelector(selector);
  }

  heading(column) {
    const heading = element("th", column.kind, "");
    heading.scope = "col";
    heading.append(element("button", "", column.name));
    heading.addEventListener("click", () => this.sort(column, heading));
    return heading;
  }

  sort(column, heading) {
    const ascending = heading.getAttribute("aria-sort") !== "ascending";
    this.find("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

    const values = column.values;
    const compare = column.kind === "text" ? collator.compare : (one, other) => one - other;
    const sign = ascending ? 1 : -1;
    const present = this.all.filter((row) => values[row] !== null);
    present.sort((one, other) => sign * compare(values[one], values[other]));
    this.sorted = present.concat(this.all.filter((row) => values[row] === null));
    this.filter();
  }

  filter() {
    const query = this.find("input").value.trim().toLowerCase();
    this.matching = this.sorted;
    if (query) {
      const texts = this.columns.filter((column) => column.kind === "text");
      this.searched ??= this.all.map((row) => texts.map((column) => column.values[row].toLowerCase()).join("\n"));
      this.matching = this.sorted.filter((row) => this.searched[row].includes(query));
    }
    this.show(0);
  }

  show(start) {
    this.start = start;
    const total = this.matching.length;
    const stop = Math.min(start + PAGE_ROWS, total);
    const [first, last, all] = [start + 1, stop, total].map(FORMATS.count);
    this.find("tbody").replaceChildren(...this.matching.slice(start, stop).map((row) => this.line(row)));
    this.find("output").textContent = total ? `${first}–${last} of ${all}` : "none";
    this.find(".previous").disabled = start === 0;
    this.find(".next").disabled = stop === total;
  }

  line(row) {
    const line = document.createElement("tr");
    for (const { kind, values } of this.columns) {
      line.append(element("td", kind, values[row] === null ? "–" : FORMATS[kind](values[row])));
    }
    return line;
  }
}

for (const table of JSON.parse(document.getElementById("tables").textContent)) {
  document.querySelector("main").append(new TableView(table).section);
}
