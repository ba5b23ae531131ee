// Draws and filters the list of cases. Text from a run only ever becomes a text node.
"use strict";
{
  const SCREENFUL = 100;
  const root = document.getElementById("cases");
  const { suites, cases, images, lines } = JSON.parse(document.getElementById("case-data").textContent);
  const [search, suiteChoice, chips, count, list, more] =
    ["input", "select", ".chips", ".count", ".list", ".more"].map((selector) => root.querySelector(selector));
  const chosen = new Set();
  let matching = [];

  const make = (tag, className, ...children) => {
    const element = document.createElement(tag);
    if (className) element.className = className;
    element.append(...children.filter(Boolean));
    return element;
  };
  const number = (value) => value.toLocaleString("en");
  const labels = (item) => (item.tag ? [item.fate, item.tag] : [item.fate]);

  function figure([caption, digest]) {
    const image = Object.assign(make("img"), { src: images[digest], alt: `Image: ${caption}` });
    return make("figure", "", make("figcaption", "", caption), image);
  }

  function block(title, body, language, figures) {
    if (figures) return make("div", "block wide", make("h3", "", title), make("div", "images", ...figures.map(figure)));
    const text = make("pre", language === "diff" ? "" : "prose");
    if (language !== "diff") text.append(body);
    else {
      for (const line of body.split("\n")) {
        text.append(make({ "-": "del", "+": "ins" }[line[0]] ?? "span", "", line.slice(0, 1), make("bdi", "", line.slice(1)), "\n"));
      }
    }
    const isWide = language !== "text" || body.length > 600 || title === "Error";
    return make("div", isWide ? "block wide" : "block", make("h3", "", title), text);
  }

  // A trial's text may be given as the index of the case's section that has it, or as the numbers of its lines.
  function textOf(item, body) {
    if (Array.isArray(body)) return body.map((number) => lines[number]).join("\n");
    return typeof body === "number" ? item.sections[body][1] : body;
  }

  function trialGroup(item, [title, grades, blocks]) {
    const element = make("details", "trial", make("summary", "", make("b", "", title), " ", make("small", "", grades)));
    const draw = ([heading, body, ...rest]) => block(heading, textOf(item, body), ...rest);
    element.addEventListener("toggle", () => element.append(make("div", "parts", ...blocks.map(draw))), { once: true });
    return element;
  }

  function details(item) {
    const trials = item.trials.map(([metric, grades]) => {
      const strip = make("div", "strip", ...grades.map(([grade, result]) => make("span", `grade ${result}`, grade)));
      return make("div", "block wide", make("h3", "", `${metric}, trial by trial`), strip);
    });
    const whole = item.whole.map((group) => trialGroup(item, group));
    const last = item.command ? block("Run it", item.command, "sh") : block("Id", item.id, "text");
    return make("div", "body", ...item.sections.map((section) => block(...section)), ...trials, ...whole, last);
  }

  function row(item) {
    const about = [suites.length > 1 && suites[item.suite], item.tag, item.summary].filter(Boolean).join(" · ");
    const means = item.means.map(([metric, grade, result]) => make("span", `grade ${result}`, make("bdi", "", metric), " ", make("b", "", grade)));
    const summary = make(
      "summary", "",
      make("span", `fate ${item.result}`, item.fate),
      make("span", "name", make("b", "", item.name || item.id), about && make("small", "", about)),
      make("span", "strip", ...means),
    );
    const element = make("details", "case", summary);
    element.addEventListener("toggle", () => element.append(details(item)), { once: true });
    return element;
  }

  function showMore() {
    const rows = matching.slice(list.children.length, list.children.length + SCREENFUL).map(row);
    list.append(...rows);
    const left = matching.length - list.children.length;
    more.hidden = !left;
    more.textContent = `Show ${number(Math.min(left, SCREENFUL))} more of ${number(left)}`;
    return rows[0];
  }

  function searchable(item) {
    if (item.searchable) return item.searchable;
    const ofTrials = item.whole.flatMap(([, , blocks]) => blocks).filter(([, body]) => typeof body === "string");
    const bodies = [...item.sections, ...ofTrials].map(([, body]) => body);
    return (item.searchable = [item.id, item.name, item.summary, ...bodies].join("\n").toLowerCase());
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const suite = suiteChoice.value;
    const found = cases.filter(
      (item) => (!suite || item.suite === Number(suite)) && words.every((word) => searchable(item).includes(word)),
    );
    const tally = new Map();
    for (const label of found.flatMap(labels)) tally.set(label, (tally.get(label) ?? 0) + 1);
    for (const chip of chips.children) {
      chip.lastChild.textContent = number(tally.get(chip.value) ?? 0);
      chip.setAttribute("aria-pressed", chosen.has(chip.value));
    }
    matching = found.filter((item) => !chosen.size || labels(item).some((label) => chosen.has(label)));
    const all = `${number(cases.length)} ${cases.length === 1 ? "case" : "cases"}`;
    if (!matching.length) count.textContent = "No case matches.";
    else count.textContent = `${matching.length < cases.length ? `${number(matching.length)} of ` : ""}${all}, worst first`;
    list.replaceChildren();
    showMore();
  }

  const tones = new Map();
  for (const item of cases) if (!tones.has(item.fate)) tones.set(item.fate, item.result);
  for (const item of cases) if (item.tag) tones.set(item.tag, "info");
  for (const [label, result] of tones) {
    const chip = make("button", `chip ${result}`, `${label} `, make("b"));
    chip.value = label;
    chip.addEventListener("click", () => {
      if (!chosen.delete(label)) chosen.add(label);
      filter();
    });
    chips.append(chip);
  }
  suites.forEach((suite, index) => suiteChoice.add(new Option(suite, index)));
  suiteChoice.hidden = suites.length < 2;

  search.addEventListener("input", filter);
  suiteChoice.addEventListener("change", filter);
  more.addEventListener("click", () => showMore().firstChild.focus());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
  });

  root.querySelector(".no-script").remove();
  root.querySelector(".filters").hidden = false;
  filter();
  if (["fail", "error"].includes(cases[0]?.result)) list.firstChild.open = true;
}
