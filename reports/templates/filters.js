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
// Experiments, retired metrics, and imports that can't be checked.
const others = all("[data-name]").map((element) => ({ element, tags: [], verdicts: [], ...element.dataset }));
const alphabet = new Intl.Collator(undefined, { numeric: true });
const orders = new Map([
  ["name", (a, b) => alphabet.compare(a.name, b.name)],
  ["owner", (a, b) => !a.owner - !b.owner || alphabet.compare(a.owner, b.owner)],
  ["rate", (a, b) => b.rate - a.rate],
]);
const MOST_UNFOLDED = 5;
const NO_OWNER = "(none)";
const tally = all("[data-word]");

function countIn(element) {
  const shown = all(":is([data-row], [data-name]):not([hidden])", element);
  return new Set(shown.map((item) => item.dataset.row ?? item)).size;
}

// Overview.headline words it in the same way for the whole catalog.
function headline(shown) {
  const count = (word) => shown.filter((metric) => metric.verdicts.includes(word)).length;
  let told = tally.filter((link) => link.dataset.verbs && count(link.dataset.word));
  told.sort((a, b) => a.dataset.place - b.dataset.place);
  if (told.some((link) => "news" in link.dataset)) told = told.filter((link) => link.dataset.word != "still_broken");
  const clauses = told.map((link, place) => {
    const number = count(link.dataset.word);
    const noun = place > 0 ? "" : number == 1 ? " metric" : " metrics";
    const joint = place == 0 ? "" : place == told.length - 1 ? ", and " : ", ";
    return `${joint}${number.toLocaleString("en")}${noun} ${link.dataset.verbs.split("|")[number == 1 ? 0 : 1]}`;
  });
  if (clauses.length) return clauses.join("");
  if (!shown.length) return "No current metric matches";
  if (count("valid") < shown.length) return "Nothing new broke";
  if (count("peeking")) return "The metrics are valid, but their settings are not";
  return shown.length < metrics.length ? "Every metric shown is valid" : "Every metric is valid";
}

// The tally counts what every filter but the verdict leaves, so that each word leads to as many rows as it says.
function showTally(inView, verdict) {
  for (const link of tally) {
    const count = inView.filter((metric) => metric.verdicts.includes(link.dataset.word)).length;
    const asked = new URLSearchParams(location.search);
    asked.set("verdict", link.dataset.word);
    link.firstChild.textContent = count;
    link.hidden = !count && link.dataset.word != "valid";
    link.search = asked;
    link.ariaCurrent = link.dataset.word == verdict;
  }
  one("#health h2 span").textContent = `${inView.length.toLocaleString("en")} metric${inView.length == 1 ? "" : "s"}`;
}

function show() {
  const { search, owner, tag, verdict, sort } = Object.fromEntries(new FormData(form));
  const words = search.toLowerCase().split(" ");
  const isInView = (metric) =>
    words.every((word) => [metric.name, metric.owner, metric.also, ...metric.tags].join(" ").toLowerCase().includes(word)) &&
    (!owner || (metric.owner || NO_OWNER) === owner) &&
    (!tag || metric.tags.includes(tag));
  for (const metric of [...metrics, ...others]) {
    metric.element.hidden = !(isInView(metric) && (!verdict || metric.verdicts.includes(verdict)));
  }
  const order = orders.get(sort) ?? (() => 0);
  one("#metrics tbody").append(...[...metrics].sort(order).map((metric) => metric.element));

  const chosen = Object.entries({ owner, tag, verdict, search }).filter(([, value]) => value);
  for (const item of all("[data-row]")) item.hidden = metrics[item.dataset.row].element.hidden;
  for (const group of all("[data-group]")) group.hidden = !countIn(group);
  for (const count of all("[data-count]")) count.textContent = countIn(count.closest("details"));
  if (chosen.length) {
    for (const fold of all("details[data-group]")) fold.open ||= Boolean(verdict) || countIn(fold) <= MOST_UNFOLDED;
  }
  for (const part of all(".by-owner, [data-unfiltered]")) part.hidden = chosen.length > 0;
  for (const trend of all("[data-trend-of]")) trend.hidden = Boolean(tag || search) || trend.dataset.trendOf !== owner;
  showTally(metrics.filter(isInView), verdict);

  const shown = metrics.filter((metric) => !metric.element.hidden);
  one("output").value = shown.length < metrics.length ? `${shown.length} of ${metrics.length}` : shown.length;
  one("#no-match").hidden = shown.length > 0;
  const ofExperiments = ["in doubt", "not checked"].map((words) => {
    const count = all(`[data-${words.replace(" ", "-")}]:not([hidden])`).length;
    return count ? `; ${count} ${count == 1 ? "experiment is" : "experiments are"} ${words}` : "";
  });
  one("h1").textContent = headline(shown) + ofExperiments.join("");
  const inWords = (name, value) => (name == "search" ? value : form.elements[name].selectedOptions[0].text);
  const filters = chosen.map(([name, value]) => `${name} “${inWords(name, value)}”`).join(", ");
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
  history.replaceState(history.state, "", address);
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
