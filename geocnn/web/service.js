// The page of `geocnn serve`: type a post, and see where it may be from.

const map = cityMap(data.backdrop), answer = html("div", {"aria-live": "polite"}), problem = html("p", {class: "notice", role: "alert"});

async function locate(event) {
  event.preventDefault();
  const options = new URLSearchParams({top: 5, explain: true, posts_timezone: data.timezone});
  try {
    const response = await fetch(`predict?${options}`, {method: "POST", headers: {"Content-Type": "application/json"},
      body: JSON.stringify(Object.fromEntries(new FormData(event.target)))});
    const result = await response.json();
    if (!response.ok) throw new Error(result.detail);
    problem.textContent = "";
    present(result.map(row => ({...row, name: row.name ?? row.landmark_id})));
  } catch (error) {
    problem.textContent = error.message;
  }
}

function present(rows) {
  const [{name, reasons, p_elsewhere}] = rows;
  map.draw(rows.map(row => ({...row, name: `${row.rank}. ${row.name}`, size: row.probability, note: percent(row.probability),
    colour: COLOURS[row.rank === 1 ? 1 : 0]})), {most: 1});
  answer.replaceChildren(html("div", {},
    table([{...nameColumn, style: ""}, numbers("Probability", row => row.probability, percent)], rows),
    html("p", {}, p_elsewhere != null && `At no landmark: ${percent(p_elsewhere)}`),
    html("p", {}, reasons ? `Why ${name}, strongest first:` : "No word or field speaks for this answer."),
    reasons?.split(" ").map(reason => html("span", {class: "chip"}, reason))));
}

const field = (label, attributes) => html("label", {}, label, html("input", attributes));
show("Where was this written?", ["geocnn · ", data.model, " · ", html("a", {href: "docs"}, "API")],
  html("div", {class: "grid"},
    section("Post", "", html("form", {onsubmit: locate},
      html("div", {class: "row"}, html("textarea", {name: "text", rows: 3, "aria-label": "Text", placeholder: "Type a post"})),
      html("div", {class: "row"},
        field(`Time (${data.timezone})`, {name: "created_at", type: "datetime-local"}),
        field("User id", {name: "user_id", size: 10, placeholder: "optional"}),
        html("button", {type: "submit"}, "Locate"))), problem, answer),
    section("Map", "", html("div", {class: "row"}), map.node)));
