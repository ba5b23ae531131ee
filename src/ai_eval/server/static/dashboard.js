// Sends forms to the API, follows runs in progress, shows local times and handles keyboard shortcuts.
// It never writes HTML, so text from a run can't become markup.
"use strict";
{
  const POLL_MS = 700;
  const PATIENCE_MS = 10_000;
  const formatNumber = (value) => value.toLocaleString("en");
  const all = (selector) => document.querySelectorAll(selector);

  // Shows a message in the form, or in the row that holds it, in place of the one before.
  function showNotice(form, result, lines) {
    const notice = document.createElement("div");
    notice.className = `notice answer ${result}`;
    notice.setAttribute("role", result === "pass" ? "status" : "alert");
    notice.append(lines.join("\n"));
    const container = form.closest(".item, .toolbar") ?? form;
    container.querySelector(".answer")?.remove();
    container.append(notice);
    notice.scrollIntoView({ block: "nearest" });
  }

  function describeProblem({ message, file, line, fix }) {
    const place = line ? `${file}:${line}` : file;
    const cause = file ? `${place}: ${message}` : message[0].toUpperCase() + message.slice(1);
    return `${cause}. ${fix ?? ""}`;
  }

  // Returns the chosen file for an upload, and otherwise the fields that are not empty, as JSON.
  function bodyOf(form, submitter) {
    const file = form.querySelector("[data-body]");
    if (file) return file.files[0];
    const fields = [...new FormData(form, submitter)].filter(([, value]) => value !== "");
    const typed = fields.map(([name, value]) => [name, form.elements[name].type === "number" ? Number(value) : value]);
    return JSON.stringify(Object.fromEntries(typed));
  }

  // A form's `data-api` is a method and a path. `data-then` is where to go next; `{id}` in it is the answer's `id`.
  // Returns whether the browser is now on its way to another page.
  async function send(form, submitter) {
    const [method, path] = form.dataset.api.split(" ");
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(path, { method, headers, body: bodyOf(form, submitter) });
    const answer = await response.json().catch(() => ({}));
    const stays = !response.ok || "ok" in answer;
    if (!response.ok) showNotice(form, "fail", answer.problems?.map(describeProblem) ?? [`The server answered ${response.status}.`]);
    else if (stays) showNotice(form, answer.ok ? "pass" : "fail", [answer.message]);
    else if (!form.dataset.then) location.reload();
    else location.assign(form.dataset.then.replace(/\{(\w+)\}/, (_, key) => encodeURIComponent(answer[key])));
    return !stays;
  }

  // Returns what to ask before the form is sent, if sending it loses something.
  function questionBefore(form) {
    const url = form.querySelector("[data-has-key]");
    const dropsKey = url && url.value !== url.defaultValue && !form.elements.key.value.trim();
    return dropsKey ? "A new URL drops the stored key. Save the endpoint without a key?" : form.dataset.confirm;
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.api) return;
    event.preventDefault();
    const question = questionBefore(form);
    if (form.ariaBusy || (question && !confirm(question))) return;
    form.ariaBusy = "true";
    const isLeaving = await send(form, event.submitter).catch(() => showNotice(form, "fail", ["The server can't be reached. Is it running?"]));
    // The form stays busy while the next page loads, or a second click would send it again.
    if (!isLeaving) form.ariaBusy = null;
  });

  // A page that Back brings out of the browser's memory may have a busy form, or a session that has ended.
  addEventListener("pageshow", (event) => event.persisted && location.reload());

  // A file input with `data-fills` copies the chosen file's text into the field of that name.
  for (const chooser of all("[data-fills]")) {
    const nameField = chooser.form.elements.file_name;
    const textField = chooser.form.elements[chooser.dataset.fills];
    // Text that replaces all of the file's is no longer that file, and need not be in its format.
    textField.addEventListener("beforeinput", () => {
      const replacesAll = textField.selectionEnd - textField.selectionStart === textField.value.length;
      if (!replacesAll || !chooser.files.length) return;
      chooser.value = "";
      nameField.value = nameField.defaultValue;
    });
    chooser.addEventListener("change", async () => {
      const [file] = chooser.files;
      nameField.value = file?.name ?? nameField.defaultValue;
      if (!file) return;
      try {
        textField.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
      } catch {
        textField.value = "";
        showNotice(chooser.form, "fail", [`${file.name} is not UTF-8 text. Save it as UTF-8.`]);
      }
    });
  }

  // Updates a progress bar until its run ends, and then reloads the page. It says so while the server is away.
  async function follow(live) {
    const response = await fetch(live.dataset.live, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
    const run = (await response?.json().catch(() => null)) ?? {};
    const isShutOut = [401, 404].includes(response?.status) && run.problems;
    if (isShutOut || (run.state && run.state !== "running")) return location.reload();
    document.querySelector("#away").hidden = Boolean(run.state);
    if (run.state) {
      live.firstElementChild.value = run.trials;
      live.querySelector(".made").textContent =
        run.trials > run.planned ? `${formatNumber(run.trials)} trials, rechecking` : `${formatNumber(run.trials)} of ${formatNumber(run.planned)} trials`;
      Object.assign(live.querySelector(".waiting"), { textContent: run.waiting, hidden: !run.waiting });
    }
    setTimeout(follow, POLL_MS, live);
  }
  all("[data-live]").forEach(follow);

  // Behind a proxy that doesn't mention its TLS, the server would have people send their token over plain HTTP.
  for (const address of all("[data-origin]")) address.textContent = location.origin;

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
    const isTyping = event.target.matches("input, select, textarea");
    if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const target = [...all("[aria-keyshortcuts]")].find((element) => element.ariaKeyShortcuts === event.key);
    if (!target) return;
    event.preventDefault();
    target.focus();
    target.click();
  });
  document.addEventListener("click", (event) => {
    for (const menu of all(".menu[open]")) if (!menu.contains(event.target)) menu.open = false;
  });
}
