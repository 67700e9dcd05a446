// The report of `geocnn predict`: where and when the posts were probably written.

const map = cityMap(data.backdrop), caption = html("span");
const hourly = Array.from({length: 24}, (_, hour) => total(data.places.map(place => place.hours[hour])));

function choose(hour) {
  const allDay = hour < 0;
  caption.textContent = allDay ? "All day" : `${clock(hour)} to ${clock(hour + 1)}`;
  const marks = data.places.map(place => ({...place, size: allDay ? place.expected : place.hours[hour]}));
  map.draw(marks.map(mark => ({...mark, note: `${count(mark.size)} posts expected`})),
    {keepView: true, most: allDay ? undefined : largest(data.places.map(place => largest(place.hours)))});
}
choose(-1);

const timed = total(hourly) > 0, placed = total(data.places.map(place => place.expected));
const slider = html("input", {type: "range", min: -1, max: 23, value: -1, oninput: event => choose(+event.target.value)});
const elsewhere = data.elsewhere == null ? "This model assumes that every post is at some landmark." : `About ${count(data.elsewhere)} are from elsewhere.`;
show("Where the posts were written",
  `geocnn · ${data.run} · Of ${count(data.posts)} posts, about ${count(placed)} are placed below. ${elsewhere} The rest is spread thinly over less likely landmarks.`,
  section("Map", `Expected posts: each post adds its probability to each of its ${data.depth} likeliest landmarks.`,
    timed && html("div", {class: "row"}, html("label", {}, `Hour (${data.timezone})`, slider), caption), map.node),
  timed && section("By hour", "Expected posts at the five busiest landmarks.", lineChart(
    data.places.slice(0, 5).map(place => ({name: place.name, points: place.hours.map((value, hour) => [hour + 0.5, value])})),
    {name: "local time", ticks: [0, 6, 12, 18, 24], format: clock},
    {name: "posts", ...upTo(largest(data.places.slice(0, 5).flatMap(place => place.hours)), count)})),
  section("Landmarks", "Click a heading to sort.", table([nameColumn, numbers("Expected posts", place => place.expected),
    numbers("Share", place => place.expected / data.posts, percent), hoursColumn], data.places)));
