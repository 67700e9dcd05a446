// The map: Web Mercator in SVG. It asks the network for nothing until the reader turns tiles on.

const mercator = (lat, lon) => [(lon + 180) / 360, 0.5 - Math.asinh(Math.tan(lat * Math.PI / 180)) / (2 * Math.PI)];

// Returns {node, draw}. draw takes marks {lat, lon, name, size, colour, note} and links {from, to, size, note}.
function cityMap(backdrop) {
  const canvas = svg("svg", {role: "img", "aria-label": "Map of the landmarks"});
  const dots = backdrop.map(([lat, lon]) => mercator(lat, lon));
  let marks = [], links = [], fullSize = 1, view = null, tiles = false, width = 0, height = 0;

  // Frames the bulk of the weight, so that one far landmark does not shrink the centre to a dot.
  function frame() {
    const points = marks.length ? marks : dots.map(at => ({at, size: 1}));
    const whole = total(points.map(point => point.size)), tail = points.length > 20 ? 0.02 : 0;
    const [[west, east], [north, south]] = [0, 1].map(axis => {
      let passed = 0;
      const inner = [...points].sort((a, b) => a.at[axis] - b.at[axis]).filter(point =>
        (passed += point.size) >= tail * whole && (!tail || passed - point.size <= (1 - tail) * whole));
      return [inner[0].at[axis], inner.at(-1).at[axis]];
    });
    const scale = Math.min(0.8 * width / (east - west), 0.8 * height / (south - north), 2 ** 24);
    return {x: (west + east) / 2, y: (north + south) / 2, scale};
  }
  const screen = ([x, y]) => [(x - view.x) * view.scale + width / 2, (y - view.y) * view.scale + height / 2];
  const inSight = ([x, y]) => x > -30 && y > -30 && x < width + 30 && y < height + 30;
  const radius = mark => 2.5 + Math.min(marks.length > 300 ? 16 : 24, width / 26) * Math.sqrt(mark.size / fullSize);

  function tileLayer() {
    const zoom = Math.max(0, Math.min(19, Math.round(Math.log2(view.scale / 256)))), side = 2 ** zoom, images = [];
    for (let column = Math.floor((view.x - width / 2 / view.scale) * side); screen([column / side, 0])[0] < width; column++)
      for (let row = Math.floor((view.y - height / 2 / view.scale) * side); screen([0, row / side])[1] < height; row++) {
        const [x, y] = screen([column / side, row / side]), size = view.scale / side;
        images.push(svg("image", {href: `https://tile.openstreetmap.org/${zoom}/${column}/${row}.png`, x, y, width: size, height: size, opacity: 0.6}));
      }
    return [images, svg("text", {x: width - 8, y: height - 8, "text-anchor": "end"}, "© OpenStreetMap contributors")];
  }

  function labels(visible) {
    const taken = [{x: width - 190, y: 22, span: 190}];
    return visible.filter(mark => mark.name !== mark.id).slice(0, 40).map(mark => {
      const room = Math.min(30, Math.floor(width / 18));
      const name = mark.name.length > room ? mark.name.slice(0, room - 1) + "…" : mark.name;
      const span = total([...name].map(letter => letter > "\u2e80" ? 12 : 7)), [cx, y] = screen(mark.at);
      const x = cx + radius(mark) + span + 6 < width ? cx + radius(mark) + 3 : cx - radius(mark) - 3 - span;
      const clashes = taken.some(box => Math.abs(box.y - y) < 26 && x < box.x + box.span + 12 && box.x < x + span + 12);
      if (clashes || x < 0 || y < 12 || y > height - 30 || taken.length > width / 80 + 2) return null;
      taken.push({x, y, span});
      return svg("text", x > cx ? {x, y: y + 4} : {x: x + span, y: y + 4, "text-anchor": "end"}, name);
    });
  }

  function scaleBar() {
    const perPixel = 40075017 / Math.cosh(2 * Math.PI * (0.5 - view.y)) / view.scale;
    const length = upTo(240 * perPixel).ticks[1];
    return [svg("path", {d: `M12 ${height - 18}v6h${length / perPixel}v-6`, fill: "none", stroke: "#1d2733"}),
      svg("text", {x: 18, y: height - 18}, metres(length))];
  }

  function render() {
    ({width, height} = canvas.getBoundingClientRect());
    if (!width) return;
    view ??= frame();
    const visible = marks.filter(mark => inSight(screen(mark.at))), heaviest = largest(links.map(link => link.size));
    canvas.replaceChildren(svg("g", {},
      tiles ? tileLayer() : svg("path", {stroke: "#c2cad3", "stroke-width": 3, "stroke-linecap": "round",
        d: dots.map(screen).filter(inSight).map(([x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join("")}),
      visible.slice(0, 3000).map(mark => {
        const [cx, cy] = screen(mark.at);
        return svg("circle", {cx, cy, r: radius(mark), fill: mark.colour, "fill-opacity": 0.85, stroke: "#fff"},
          svg("title", {}, `${mark.name}\n${mark.note}`));
      }),
      links.map(({from, to, size, note}) => {
        const [[x1, y1], [x2, y2]] = [from, to].map(place => screen(mercator(place.lat, place.lon)));
        const d = `M${x1} ${y1}Q${(x1 + x2) / 2 + (y2 - y1) / 6} ${(y1 + y2) / 2 - (x2 - x1) / 6} ${x2} ${y2}`;
        return svg("path", {d, fill: "none", stroke: "#3b3f6b", opacity: 0.55, "stroke-width": 1 + 3 * size / heaviest,
          "stroke-linecap": "round"}, svg("title", {}, note));
      }),
      labels(visible), scaleBar()));
  }

  const zoom = factor => () => { view.scale = Math.min(2 ** 28, Math.max(2 ** 11, view.scale * factor)); render(); };
  canvas.addEventListener("pointermove", event => {
    if (event.buttons !== 1) return;
    canvas.setPointerCapture(event.pointerId);
    view.x -= event.movementX / view.scale;
    view.y -= event.movementY / view.scale;
    render();
  });
  new ResizeObserver(render).observe(canvas);
  const tools = html("div", {class: "tools"},
    html("button", {onclick: zoom(1.8), "aria-label": "Zoom in"}, "+"),
    html("button", {onclick: zoom(1 / 1.8), "aria-label": "Zoom out"}, "−"),
    html("button", {onclick() { view = null; render(); }}, "Fit"),
    html("button", {onclick() { tiles = !tiles; render(); }, title: "Loads tiles from OpenStreetMap"}, "Streets"));

  function draw(newMarks, {lines = [], keepView = false, most} = {}) {
    marks = newMarks.filter(mark => mark.size > 0).sort((a, b) => b.size - a.size)
      .map(mark => ({colour: COLOURS[0], ...mark, at: mercator(mark.lat, mark.lon)}));
    [links, fullSize, view] = [lines, most ?? largest(marks.map(mark => mark.size)), keepView ? view : null];
    render();
  }
  return {node: html("div", {class: "map"}, canvas, tools), draw};
}
