// Sends forms to the API, follows runs in progress, and gives keys and local times. Text only ever becomes text.
"use strict";
{
  const POLL_MS = 700;
  const number = (value) => value.toLocaleString("en");
  const all = (selector) => document.querySelectorAll(selector);

  function tell(form, result, lines) {
    const notice = document.createElement("div");
    notice.className = `notice answer ${result}`;
    notice.setAttribute("role", result === "pass" ? "status" : "alert");
    notice.append(lines.join("\n"));
    const row = form.closest(".item, .toolbar");
    (row ?? form).querySelector(".answer")?.remove();
    (row ?? form).append(notice);
    notice.scrollIntoView({ block: "nearest" });
  }

  function sentence({ message, file, line, fix }) {
    const cause = file ? `${file}${line ? `:${line}` : ""}: ${message}` : message[0].toUpperCase() + message.slice(1);
    return `${cause}. ${fix ?? ""}`;
  }

  // A field that is left empty is left out.
  function bodyOf(form, submitter) {
    const file = form.querySelector("[data-body]");
    if (file) return file.files[0];
    const fields = [...new FormData(form, submitter)].filter(([, value]) => value !== "");
    const typed = fields.map(([name, value]) => [name, form.elements[name].type === "number" ? Number(value) : value]);
    return JSON.stringify(Object.fromEntries(typed));
  }

  async function send(form, submitter) {
    const [method, path] = form.dataset.api.split(" ");
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(path, { method, headers, body: bodyOf(form, submitter) });
    const answer = await response.json().catch(() => ({}));
    if (!response.ok) tell(form, "fail", answer.problems?.map(sentence) ?? [`The server answered ${response.status}.`]);
    else if ("ok" in answer) tell(form, answer.ok ? "pass" : "fail", [answer.message]);
    else if (!form.dataset.then) location.reload();
    else location.assign(form.dataset.then.replace(/\{(\w+)\}/, (_, key) => encodeURIComponent(answer[key])));
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.api) return;
    event.preventDefault();
    if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    form.ariaBusy = "true";
    await send(form, event.submitter).catch(() => tell(form, "fail", ["The server can't be reached. Is it running?"]));
    form.ariaBusy = null;
  });

  for (const chooser of all("[data-fills]")) {
    const { file_name: name, [chooser.dataset.fills]: text } = chooser.form.elements;
    chooser.addEventListener("change", async () => {
      const [file] = chooser.files;
      name.value = file?.name ?? "";
      if (!file) return;
      try {
        text.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
      } catch {
        text.value = "";
        tell(chooser.form, "fail", [`${file.name} is not UTF-8 text. Save it as UTF-8.`]);
      }
    });
  }

  async function follow(live) {
    const run = await fetch(live.dataset.live).then((response) => response.json()).catch(() => ({}));
    if (run.state && run.state !== "running") return location.reload();
    if (run.state) {
      live.firstElementChild.value = run.trials;
      live.lastElementChild.textContent =
        run.trials > run.planned ? `${number(run.trials)} trials, rechecking` : `${number(run.trials)} of ${number(run.planned)} trials`;
    }
    setTimeout(follow, POLL_MS, live);
  }
  all("[data-live]").forEach(follow);

  for (const time of all("time")) {
    const moment = new Date(time.dateTime);
    const year = moment.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    time.title = time.textContent;
    time.textContent = moment.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  }

  document.addEventListener("keydown", (event) => {
    const menu = event.key === "Escape" && document.querySelector(".menu[open]");
    if (menu) {
      menu.open = false;
      menu.firstElementChild.focus();
    }
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea")) return;
    const target = [...all("[aria-keyshortcuts]")].find((each) => each.ariaKeyShortcuts === event.key);
    if (!target) return;
    event.preventDefault();
    target.focus();
    target.click();
  });
  document.addEventListener("click", (event) => {
    for (const menu of all(".menu[open]")) if (!menu.contains(event.target)) menu.open = false;
  });
}
