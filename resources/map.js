// The JavaScript side of app/gui/map/view.py. External text is only ever assigned to textContent.
"use strict";

function createElement(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// Draws the coverage into canvas tiles, because one marker per image does not scale to a city.
const CoverageLayer = L.GridLayer.extend({
  points: new Float64Array(0), // Interleaved Web Mercator x, y in [0, 1], sorted by x.

  // Returns the index of the first point whose x is at least `x`.
  findLowerBound(x) {
    let low = 0, high = this.points.length / 2;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.points[2 * middle] < x) low = middle + 1; else high = middle;
    }
    return low;
  },

  createTile({ x, y, z }) {
    const tile = createElement("canvas", "coverage");
    tile.width = tile.height = 256 * devicePixelRatio;
    const context = tile.getContext("2d"), worldSize = 256 * 2 ** z, radius = Math.min(4, Math.max(1.6, z / 2 - 5.2));
    const isCellDrawn = new Uint8Array(136 * 136); // At most one point is drawn per cell of 2 x 2 pixels.
    context.scale(devicePixelRatio, devicePixelRatio);
    context.fillStyle = this.color;
    const end = this.findLowerBound((x * 256 + 260) / worldSize);
    for (let i = this.findLowerBound((x * 256 - 4) / worldSize); i < end; i++) {
      const left = this.points[2 * i] * worldSize - x * 256, top = this.points[2 * i + 1] * worldSize - y * 256;
      const cell = ((top + 8) >> 1) * 136 + ((left + 8) >> 1);
      if (top < -4 || top > 260 || isCellDrawn[cell]) continue;
      isCellDrawn[cell] = 1;
      context.beginPath();
      context.arc(left, top, radius, 0, 7);
      context.fill();
    }
    return tile;
  },
});

function start(map) {
  const coverage = new CoverageLayer({ zIndex: 2, opacity: 0.55, maxZoom: 21 }).addTo(map);
  const renderer = L.canvas({ tolerance: 3 });
  const tileError = map.getContainer().appendChild(createElement("div", "tile-error"));
  const layers = {}, shapesByLayer = {};
  let colors = {}, basemap, bridge, tool = "pan", drag, pendingBounds;

  const sendEvent = (event, ...values) => bridge.send(event, JSON.stringify(values));
  // Shifts the longitude to within 180 degrees of the viewport, so that the antimeridian does not split a shape.
  const unwrapPoint = ([lat, lon]) => [lat, lon + 360 * Math.round((map.getCenter().lng - lon) / 360)];
  const getDashArray = (shape) => (shape.dashed ? "6 6" : null);

  // The keys and the fields of `shape` are those of serialize_shape in app/gui/map/shapes.py.
  const shapeFactories = {
    Marker(shape, color) {
      const icon = createElement("div", shape.selected ? "marker selected" : "marker");
      icon.style.setProperty("--colour", color);
      if (shape.heading !== null) icon.appendChild(createElement("div", "cone")).style.rotate = `${shape.heading}deg`;
      icon.appendChild(createElement("div", "disc", shape.label));
      return L.marker(unwrapPoint(shape.at), {
        icon: L.divIcon({ html: icon, className: "", iconSize: [24, 24] }),
        zIndexOffset: shape.selected ? 20000 : 10000 - 100 * (parseInt(shape.label) || 0),
      });
    },
    Dot: (shape, color) =>
      L.circleMarker(unwrapPoint(shape.at), { renderer, radius: shape.pixels, color: colors.base, weight: 1, fillColor: color, fillOpacity: 1 }),
    Ring: (shape, color) =>
      L.circle(unwrapPoint(shape.at), { radius: shape.metres, color, weight: 2, dashArray: getDashArray(shape), fillOpacity: shape.dashed ? 0 : 0.1, interactive: false }),
    Line: (shape, color) =>
      L.polyline(shape.points.map(unwrapPoint), { color, weight: 2, dashArray: getDashArray(shape), interactive: false }),
    Area: ({ box: [south, west, north, east] }, color) =>
      L.rectangle([unwrapPoint([south, west]), unwrapPoint([north, east])], { color, weight: 2, fillOpacity: 0.05, interactive: false }),
  };

  const redrawLayers = () => Object.entries(shapesByLayer).forEach(([name, shapes]) => sightline.setLayer(name, shapes));

  // A hidden or new map does not have its final size, so pendingBounds is applied on each resize until the map moves.
  function applyPendingBounds() {
    map.invalidateSize();
    if (!pendingBounds || Math.min(map.getSize().x, map.getSize().y) < 120) return;
    map.off("movestart", clearPendingBounds);
    map.fitBounds(pendingBounds, { padding: [45, 45], maxZoom: 18, animate: false });
    map.on("movestart", clearPendingBounds);
    redrawLayers();
  }

  function clearPendingBounds() {
    pendingBounds = null;
    map.off("movestart", clearPendingBounds);
  }

  window.sightline = {
    map,
    layers,
    coverage,
    setLayer(name, shapes) {
      layers[name]?.remove();
      shapesByLayer[name] = shapes;
      layers[name] = L.layerGroup(shapes.map((shape) => {
        const shapeLayer = shapeFactories[shape.kind](shape, colors[shape.colour] ?? shape.colour);
        shapeLayer.options.bubblingMouseEvents = shape.key === null;
        if (shape.tip) shapeLayer.bindTooltip(createElement("span", "", shape.tip), { direction: "top", offset: [0, -10] });
        if (shape.key !== null) {
          shapeLayer.on("click", (event) => (tool === "pan" ? sendEvent("shape", name, shape.key) : map.fire("click", event)));
        }
        return shapeLayer;
      })).addTo(map);
    },
    async setCoverage(path) {
      coverage.points = new Float64Array(await (await fetch(path, { cache: "no-store" })).arrayBuffer());
      coverage.remove().addTo(map);
    },
    setBasemap(config) {
      basemap?.remove();
      tileError.textContent = "";
      if (!config) return;
      // MBTiles attributions are often HTML. DOMParser extracts the text without running scripts or loading resources.
      const attributionText = new DOMParser().parseFromString(config.attribution, "text/html").body.textContent;
      basemap = L.tileLayer(`/tiles/{z}/{x}/{y}?${config.id}`, {
        attribution: createElement("span", "", attributionText).outerHTML,
        minZoom: config.zooms[0], maxNativeZoom: config.zooms[1], maxZoom: 21, className: "basemap", zIndex: 1,
      }).on("loading", () => (tileError.textContent = "")).addTo(map);
    },
    showTileError(message) { tileError.textContent = message; },
    setTheme(themeColors, isDark) {
      colors = themeColors;
      Object.entries(colors).forEach(([name, value]) => document.body.style.setProperty(`--${name}`, value));
      document.body.classList.toggle("dark", isDark);
      coverage.color = colors.accent;
      coverage.remove().addTo(map);
      redrawLayers();
    },
    fit(bounds) { pendingBounds = bounds; applyPendingBounds(); },
    reveal: (point) => map.panInside(unwrapPoint(point), { padding: [40, 40] }),
    setTool(name) {
      tool = name;
      map.getContainer().classList.toggle("aiming", name !== "pan");
      map.dragging[name === "area" ? "disable" : "enable"]();
    },
  };

  addEventListener("resize", applyPendingBounds);
  map.on("click", ({ latlng }) => {
    const metresPerPixel = (156543 * Math.cos((latlng.lat * Math.PI) / 180)) / 2 ** map.getZoom();
    if (tool !== "area") sendEvent("click", latlng.lat, latlng.wrap().lng, metresPerPixel);
  });
  map.on("mousedown", ({ latlng }) => {
    if (tool === "area" && !drag) drag = { origin: latlng, rectangle: L.rectangle([latlng, latlng], { color: colors.accent, interactive: false }).addTo(map) };
  });
  map.on("mousemove", ({ latlng }) => drag?.rectangle.setBounds([drag.origin, latlng]));
  addEventListener("mouseup", () => {
    if (!drag) return;
    const bounds = drag.rectangle.remove().getBounds();
    const southWest = bounds.getSouthWest().wrap(), northEast = bounds.getNorthEast().wrap();
    drag = null;
    if (southWest.lat === northEast.lat || southWest.lng === northEast.lng) return;
    setTimeout(() => { // Deferred until after the click event that ends the drag.
      sightline.setTool("pan");
      sendEvent("area", southWest.lat, southWest.lng, northEast.lat, northEast.lng);
    });
  });
  map.attributionControl.setPrefix(false);
  L.control.scale({ imperial: false }).addTo(map);
  new QWebChannel(qt.webChannelTransport, (channel) => {
    bridge = channel.objects.bridge;
    sendEvent("ready");
  });
}
