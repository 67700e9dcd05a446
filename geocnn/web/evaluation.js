// The report of `geocnn evaluate`.

const runs = data.runs;
const withInterval = (name, key, format) => ({
  name, style: "number", value: run => run.summary[key],
  cell: run => [format(run.summary[key]), html("small", {}, run.intervals[key]?.map(format).join(" – "))]});
const runColumn = {name: "Run", value: run => run.name, cell: run => [run.name, html("small", {}, run.summary.model)]};

function comparison() {
  const floors = new Map(runs.map(run => [JSON.stringify(run.summary.majority_class), run.summary.majority_class]));
  const overAll = run => ({name: `${run.name}, over all posts`, intervals: {},
    summary: Object.fromEntries(Object.keys(run.summary).map(key => [key, run.summary[`all_${key}`]]))});
  const rows = [...runs.flatMap(run => run.summary.all_posts > run.summary.posts ? [run, overAll(run)] : [run]), ...[...floors.values()].map(summary => ({name: "Majority class", summary, intervals: {}}))];
  return section("Comparison", "Posts at a landmark, with 95% bootstrap intervals. Distance is from the predicted landmark to the true one.",
    table([runColumn, numbers("Posts", run => run.summary.posts),
      ...[1, 5, 10, 20].map(k => withInterval(`Accuracy@${k}`, `accuracy@${k}`, percent)),
      withInterval("Mean distance", "mean_distance_m", metres),
      numbers("Median", run => run.summary.median_distance_m, metres)], rows),
    data.caveats.map(caveat => html("p", {}, caveat)));
}

function slices() {
  const score = side => ({name: side === "yes" ? "Yes" : "No", style: "number", value: row => row[side].accuracy,
    cell: row => [percent(row[side].accuracy), html("small", {}, `${count(row[side].posts)} posts`)]});
  const rows = runs.flatMap(run => run.traits.map(trait => ({...trait, run: run.name})));
  return section("What the score rests on", "Accuracy@1 of the posts that have each trait, and of those that do not. Posts without a geotag have no venue tag.",
    table([{name: "Trait", value: row => row.name, cell: row => [row.name, runs.length > 1 && html("small", {}, row.run)]}, score("yes"), score("no")],
      rows.sort((a, b) => a.name.localeCompare(b.name))));
}

function curves() {
  const lines = key => runs.map(run => ({name: run.name, points: run.curves[key]}));
  const k = {name: "k", ticks: [1, 5, 10, 15, 20], format: String};
  const distance = {name: "error", ticks: [10, 100, 1e3, 1e4, 1e5], format: metres, scale: Math.log};
  const worst = largest([10, ...runs.flatMap(run => run.curves.errdist.map(point => point[1]))]);
  return [html("div", {class: "grid"},
    section("Accuracy@k", "The true landmark is among the first k.", lineChart(lines("accuracy"), k, {name: "accuracy", ...SHARES})),
    section("ErrDist@k", "Mean error of the best of the first k.", lineChart(lines("errdist"), k, {name: "error", ...upTo(worst, metres)})),
    section("Distance errors", "Share of posts placed within a distance.", lineChart(lines("within"), distance, {name: "share", ...SHARES}))),
  html("div", {class: "grid"},
    section("Calibration", "How often answers of each probability are right. The diagonal is ideal.",
      lineChart(lines("calibration"), {name: "probability", ...SHARES}, {name: "accuracy", ...SHARES}, {diagonal: true, dots: true})),
    section("Precision against coverage", "How often the answers are right, if only the surest are given.",
      lineChart(lines("precision"), {name: "share of posts answered", ...SHARES}, {name: "precision", ...SHARES})))];
}

function landmarks() {
  const BANDS = ["#c4432b", "#e8924a", "#d9c66b", "#67a9cf", "#1f5fae"], UNTESTED = "#9aa5b1";
  const holder = html("div"), list = html("div");
  const accuracy = place => place.tested ? place.right / place.tested : null;
  function choose(run) {
    const map = cityMap(run.backdrop), byId = new Map(run.places.map(place => [place.id, place]));
    holder.replaceChildren(map.node);
    map.draw(run.places.map(place => ({...place, size: place.trained + place.tested,
      colour: place.tested ? BANDS[Math.min(4, Math.floor(5 * accuracy(place)))] : UNTESTED,
      note: `${count(place.trained)} train posts; ${place.right} of ${count(place.tested)} test posts right`})),
    {lines: run.confusions.map(([truth, guess, size]) => ({from: byId.get(truth), to: byId.get(guess), size,
      note: `${size} posts at ${byId.get(truth).name} were taken for ${byId.get(guess).name}`}))});
    list.replaceChildren(table([nameColumn, numbers("Train posts", place => place.trained), numbers("Test posts", place => place.tested),
      numbers("Accuracy@1", accuracy, percent), {name: "Telling words", value: place => place.words.join(", "), style: "wide"}, hoursColumn], run.places));
  }
  choose(runs[0]);
  const picker = runs.length > 1 && html("div", {class: "row"}, html("label", {}, "Run",
    html("select", {onchange: event => choose(runs[event.target.selectedIndex])}, runs.map(run => html("option", {}, run.name)))));
  return [
    section("Map", "Landmarks, sized by their posts and coloured by Accuracy@1. Lines join those most often confused.", picker, holder,
      legend([...BANDS.map((colour, at) => [colour, `${20 * at}–${20 * at + 20}%`]), [UNTESTED, "no test post"]])),
    section("Landmarks", "Words and local hours are those of the train posts. Click a heading to sort.", list)];
}

const [mapSection, landmarkSection] = landmarks();
show("Evaluation", `geocnn · ${runs.map(run => run.name).join(", ")}`, comparison(), mapSection, curves(), slices(), landmarkSection);
