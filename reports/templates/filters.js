// Search, filter and sort the whole page. The choices live in the address, so that a team can bookmark its own view.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const form = one("form");
const metrics = all("#metrics tbody tr").map((element, rank) => ({
  element,
  rank,
  name: element.querySelector("a").textContent,
  owner: element.cells[1].textContent,
  tags: all("span.chip", element).map((chip) => chip.textContent),
  verdicts: element.dataset.verdicts.split(" "),
  also: element.dataset.also,
  rate: Number(element.dataset.rate),
}));
// Retired metrics, and imports that can't be checked.
const others = all("[data-name]").map((element) => ({ element, tags: [], verdicts: [], ...element.dataset }));
const alphabet = new Intl.Collator(undefined, { numeric: true });
const orders = new Map([
  ["name", (a, b) => alphabet.compare(a.name, b.name)],
  ["owner", (a, b) => !a.owner - !b.owner || alphabet.compare(a.owner, b.owner)],
  ["rate", (a, b) => b.rate - a.rate],
]);
const MOST_UNFOLDED = 5;

function countIn(element) {
  const shown = all(":is([data-row], [data-name]):not([hidden])", element);
  return new Set(shown.map((item) => item.dataset.row ?? item)).size;
}

function headline(shown, valid) {
  const links = all(".tally [data-verbs]:not([hidden])");
  const told = links.filter((link) => link.hash != "#still-broken" || links[0].hash != "#news");
  const clauses = told.map((link, place) => {
    const count = countIn(one(link.hash));
    const noun = place > 0 ? "" : count == 1 ? " metric" : " metrics";
    const joint = place == 0 ? "" : place == told.length - 1 ? ", and " : ", ";
    return `${joint}${count.toLocaleString("en")}${noun} ${link.dataset.verbs.split("|")[count == 1 ? 0 : 1]}`;
  });
  if (clauses.length) return clauses.join("");
  if (!shown) return "No current metric matches";
  return valid < shown ? "Nothing new broke" : shown < metrics.length ? "Every metric shown is valid" : "Every metric is valid";
}

function show() {
  const { search, owner, tag, verdict, sort } = Object.fromEntries(new FormData(form));
  const words = search.toLowerCase().split(" ");
  for (const metric of [...metrics, ...others]) {
    const text = [metric.name, metric.owner, metric.also, ...metric.tags].join(" ").toLowerCase();
    metric.element.hidden = !(
      words.every((word) => text.includes(word)) &&
      (!owner || metric.owner === owner) &&
      (!tag || metric.tags.includes(tag)) &&
      (!verdict || metric.verdicts.includes(verdict))
    );
  }
  const order = orders.get(sort) ?? (() => 0);
  one("#metrics tbody").append(...[...metrics].sort(order).map((metric) => metric.element));

  const chosen = Object.entries({ owner, tag, verdict, search }).filter(([, value]) => value);
  for (const item of all("[data-row]")) item.hidden = metrics[item.dataset.row].element.hidden;
  for (const group of all("[data-group]")) group.hidden = !countIn(group);
  for (const count of all("[data-count]")) count.textContent = countIn(count.closest("details"));
  if (chosen.length) for (const fold of all("details")) fold.open ||= countIn(fold) <= MOST_UNFOLDED;
  for (const counts of all(".whose")) counts.hidden = chosen.length > 0;
  for (const link of all(".tally a:not(:last-child)")) {
    link.firstChild.textContent = countIn(one(link.hash));
    link.hidden = one(link.hash).hidden;
  }

  const shown = metrics.filter((metric) => !metric.element.hidden);
  const valid = shown.filter((metric) => metric.verdicts.includes("valid")).length;
  one(".tally a:last-child b").textContent = valid;
  one(".tally a:last-child span").textContent = shown.length;
  one("output").value = shown.length < metrics.length ? `${shown.length} of ${metrics.length}` : shown.length;
  one("#no-match").hidden = shown.length > 0;
  one("h1").textContent = headline(shown.length, valid);
  const filters = chosen.map(([name, value]) => `${name} “${value}”`).join(", ");
  one("#view").hidden = !filters;
  one("#view span").textContent = `Showing only ${filters}: ${shown.length} of ${metrics.length} metrics.`;
  document.title = [one("h1").textContent, filters, "aavalid"].filter(Boolean).join(" · ");
  carryFilters();
}

function followAddress() {
  const asked = new URLSearchParams(location.search);
  for (const field of form.elements) {
    const value = asked.get(field.name) ?? "";
    field.value = value;
    // An unknown owner has no metrics. Ignoring it would show everyone's as theirs.
    if (field.selectedIndex < 0) field.add(new Option(value, value, false, true));
  }
  show();
}

form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("input", () => {
  const address = new URL(location);
  address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", address);
  show();
});
addEventListener("pageshow", followAddress);
addEventListener("popstate", followAddress);
form.hidden = form.elements.sort.hidden = false;
followAddress();

// If the nightly run stops, nothing renders this page again, so only the reader's clock can tell that it is old.
const age = one("#age");
const days = Math.floor((Date.now() - Date.parse(age.dataset.asOf)) / 86400000);
age.textContent = `This report shows the metrics as they stood ${days.toLocaleString("en")} days ago.`;
age.hidden = days <= Number(age.dataset.staleAfter);

for (const link of all(".tally a")) link.addEventListener("click", () => (one(link.hash).open = true));
