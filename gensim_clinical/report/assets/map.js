// The map: a scatter plot on a canvas, with as many labels as fit without overlapping.

const MARGIN = 28;
const MAX_ZOOM = 400;
const HIT_RADIUS = 14;

// Truncates `name` to 32 characters, after reducing it to its first clause if `firstClauseOnly`.
function truncateLabel(name, firstClauseOnly) {
  const characters = [...(firstClauseOnly ? name.split(/, | with(?:out)? /)[0] : name)];
  if (characters.length <= 32) return characters.join("");
  return `${characters.slice(0, 30).join("").trim()}…`;
}

function computeBounds(rows) {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const row of rows) {
    const [x, y] = data.points[row];
    [left, right] = [Math.min(left, x), Math.max(right, x)];
    [top, bottom] = [Math.min(top, y), Math.max(bottom, y)];
  }
  const centre = { x: (left + right) / 2, y: (top + bottom) / 2 };
  return { centre, width: Math.max(right - left, 1), height: Math.max(bottom - top, 1) };
}

class ScatterPlot {
  constructor(onSelect) {
    this.canvas = getElement("map");
    this.context = this.canvas.getContext("2d");
    // In order of label priority: keys with definitions first, then by frequency.
    this.rows = [...data.keys.keys()].sort((a, b) => !data.definitions[a] - !data.definitions[b]);
    this.bounds = computeBounds(this.rows);
    this.view = { ...this.bounds.centre, zoom: 1 };
    this.highlightedRows = null;
    this.selectedRow = -1;
    this.updateSize();
    this.addEventListeners(onSelect);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  // `scale` is the number of pixels per data unit on each axis, at zoom 1.
  updateSize() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const { width, height } = this.bounds;
    this.scale = [(this.width - 2 * MARGIN) / width, (this.height - 2 * MARGIN) / height];
  }

  getPixel(row) {
    const { x, y, zoom } = this.view;
    return [
      this.width / 2 + (data.points[row][0] - x) * this.scale[0] * zoom,
      this.height / 2 + (data.points[row][1] - y) * this.scale[1] * zoom,
    ];
  }

  isVisible(row, margin = 0) {
    const [x, y] = this.getPixel(row);
    return x > -margin && y > -margin && x < this.width + margin && y < this.height + margin;
  }

  // Dims all points but `rows`, and draws a line from `selectedRow` to each of them.
  setHighlight(rows, selectedRow = -1) {
    [this.highlightedRows, this.selectedRow] = [rows, selectedRow];
    this.requestDraw();
  }

  zoomToFit(rows) {
    const { centre, width, height } = computeBounds(rows);
    const fittedZoom = 0.55 * Math.min(this.bounds.width / width, this.bounds.height / height);
    const zoom = Math.min(fittedZoom, Math.sqrt(keyCount) / 2);
    this.view = zoom > 1 ? { ...centre, zoom } : { ...this.bounds.centre, zoom: 1 };
    this.requestDraw();
  }

  // Fits only the 7 neighbours closest in the layout, because outliers would crowd the others.
  zoomToNeighbours(row, neighbours) {
    const [x, y] = data.points[row];
    const getDistance = (other) => Math.hypot(data.points[other][0] - x, data.points[other][1] - y);
    const sorted = [...neighbours].sort((a, b) => getDistance(a) - getDistance(b));
    this.zoomToFit([row, ...sorted.slice(0, 7)]);
  }

  panBy(dx, dy) {
    this.view.x -= dx / (this.scale[0] * this.view.zoom);
    this.view.y -= dy / (this.scale[1] * this.view.zoom);
    this.requestDraw();
  }

  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const [dx, dy] = [x - this.width / 2, y - this.height / 2];
    this.panBy(-dx, -dy);
    this.view.zoom = clamp(this.view.zoom * factor, 1, MAX_ZOOM);
    this.panBy(dx, dy);
    if (this.view.zoom === 1) this.zoomToFit(this.rows);
  }

  // Returns the row under the pointer, preferring highlighted rows, or -1 if there is none.
  findRowAt({ offsetX, offsetY }) {
    let [nearestRow, minDistance] = [-1, HIT_RADIUS];
    for (const rows of [this.highlightedRows ?? [], this.rows]) {
      for (const row of rows) {
        const [x, y] = this.getPixel(row);
        const distance = Math.hypot(x - offsetX, y - offsetY);
        if (distance < minDistance) [nearestRow, minDistance] = [row, distance];
      }
      if (minDistance < HIT_RADIUS / 2) break;
    }
    return nearestRow;
  }

  // Shows the tooltip of `row`, or hides it if `row` is -1.
  setTooltip(row) {
    const tooltip = getElement("tooltip");
    tooltip.hidden = row < 0;
    this.canvas.style.cursor = row < 0 ? "" : "pointer";
    if (row < 0) return;
    const group = getGroup(row);
    const groupLabel = createHtml("div", {}, createSwatch(group), getGroupName(group));
    setChildren(tooltip, createHtml("b", {}, createKeyLabel(row)), groupLabel);
    const [x, y] = this.getPixel(row);
    const left = clamp(x - tooltip.offsetWidth / 2, 4, this.width - tooltip.offsetWidth - 4);
    const top = y > tooltip.offsetHeight + 16 ? y - tooltip.offsetHeight - 12 : y + 12;
    tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
  }

  addEventListeners(onSelect) {
    const addListener = (type, handler) =>
      this.canvas.addEventListener(type, handler, { passive: false });
    let drag = null;
    addListener("pointerdown", (event) => {
      drag = { x: event.clientX, y: event.clientY, distance: 0 };
      this.canvas.setPointerCapture(event.pointerId);
    });
    addListener("pointermove", (event) => {
      if (!drag || !event.buttons) return this.setTooltip(this.findRowAt(event));
      const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
      drag = { x: event.clientX, y: event.clientY, distance: drag.distance + Math.hypot(dx, dy) };
      this.panBy(dx, dy);
    });
    addListener("click", (event) => !(drag?.distance > 5) && onSelect(this.findRowAt(event)));
    addListener("pointerleave", () => this.setTooltip(-1));
    addListener("wheel", (event) => {
      // Without a modifier key, the wheel scrolls the page unless the canvas has focus.
      if (!event.ctrlKey && !event.metaKey && document.activeElement !== this.canvas) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-clamp(event.deltaY, -40, 40) / 120), event.offsetX, event.offsetY);
    });
    const keyHandlers = {
      ArrowLeft: () => this.panBy(60, 0),
      ArrowRight: () => this.panBy(-60, 0),
      ArrowUp: () => this.panBy(0, 60),
      ArrowDown: () => this.panBy(0, -60),
      "+": () => this.zoomBy(1.6),
      "=": () => this.zoomBy(1.6),
      "-": () => this.zoomBy(1 / 1.6),
      0: () => this.zoomToFit(this.rows),
    };
    addListener("keydown", (event) => {
      if (!Object.hasOwn(keyHandlers, event.key) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keyHandlers[event.key]();
    });
    for (const [id, key] of [["zoom-in", "+"], ["zoom-out", "-"], ["zoom-fit", 0]]) {
      getElement(id).addEventListener("click", keyHandlers[key]);
    }
  }

  requestDraw() {
    this.setTooltip(-1);
    cancelAnimationFrame(this.frameRequestId);
    this.frameRequestId = requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.updateSize();
    const { canvas, context, highlightedRows } = this;
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    canvas.style.touchAction = this.view.zoom > 1 ? "none" : "pan-y";
    context.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    this.getColour = (name) => style.getPropertyValue(name);
    this.fontFamily = style.fontFamily;

    const spacing = Math.sqrt((this.width * this.height * this.view.zoom) / keyCount);
    let radius = clamp(spacing / 6, 1, 4.5);
    let rows = this.rows.filter((row) => this.isVisible(row, 5));
    canvas.dataset.drawn = rows.length;
    context.globalAlpha = highlightedRows ? 0.2 : 0.85;
    this.drawPoints(rows, radius);
    context.globalAlpha = 1;
    if (highlightedRows) {
      if (this.selectedRow >= 0) this.drawSelection();
      if (highlightedRows.length < 300) radius = Math.max(radius + 1, 4);
      rows = highlightedRows.filter((row) => this.isVisible(row, 5));
      this.drawPoints(rows, radius);
    }
    this.drawLabels(rows, radius);
  }

  drawPoints(rows, radius) {
    const { context } = this;
    for (const [colour, batch] of groupBy(rows, (row) => getColourVariable(getGroup(row)))) {
      context.fillStyle = this.getColour(colour);
      for (const row of batch) {
        const [x, y] = this.getPixel(row);
        if (radius < 1.6) context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
        else {
          context.beginPath();
          context.arc(x, y, radius, 0, 2 * Math.PI);
          context.fill();
        }
      }
    }
  }

  drawSelection() {
    const { context } = this;
    const origin = this.getPixel(this.selectedRow);
    context.strokeStyle = this.getColour("--ungrouped");
    context.beginPath();
    for (const row of this.highlightedRows) {
      context.moveTo(...origin);
      context.lineTo(...this.getPixel(row));
    }
    context.stroke();
    context.strokeStyle = this.getColour("--text");
    context.lineWidth = 2;
    context.beginPath();
    context.arc(...origin, 8, 0, 2 * Math.PI);
    context.stroke();
  }

  // Greedy placement in row order: each label takes the free adjacent box that covers the fewest
  // points. A box is [x, y, width, height].
  drawLabels(rows, radius) {
    const { context, highlightedRows } = this;
    const occupiedBoxes = [[this.width - 130, 0, 130, 48]]; // the zoom buttons
    const gap = highlightedRows ? 2 : 14;
    const isFree = ([x, y, w, h]) =>
      x > 2 && y > 2 && x + w < this.width - 2 && y + h < this.height - 2 &&
      occupiedBoxes.every(([x2, y2, w2, h2]) =>
        x > x2 + w2 + gap || x2 > x + w + gap || y > y2 + h2 + gap || y2 > y + h + gap);
    Object.assign(context, { lineWidth: 3.5, lineJoin: "round", textBaseline: "middle" });
    context.strokeStyle = this.getColour("--card");
    context.fillStyle = this.getColour("--text");
    const maxLabelCount = highlightedRows ? 40 : (this.width * this.height) / 14000;
    const candidates = rows.slice(0, 400);
    const pixels = candidates.map((row) => this.getPixel(row));
    const countCoveredPoints = ([x, y, w, h]) =>
      pixels.filter(([px, py]) => px > x - 3 && px < x + w + 3 && py > y - 3 && py < y + h + 3).length;
    const drawnLabels = new Set();
    for (const row of candidates) {
      if (occupiedBoxes.length > maxLabelCount) break;
      context.font = `${row === this.selectedRow ? 700 : 400} 12px ${this.fontFamily}`;
      const label = truncateLabel(data.names[row], !highlightedRows && this.view.zoom === 1);
      if (drawnLabels.has(label)) continue;
      const [x, y] = this.getPixel(row);
      const { width } = context.measureText(label);
      const offset = row === this.selectedRow ? 12 : radius + 4;
      const box = [
        [x + offset, y - 7],
        [x - offset - width, y - 7],
        [x - width / 2, y - offset - 13],
        [x - width / 2, y + offset - 1],
      ]
        .map((corner) => [...corner, width, 14])
        .filter(isFree)
        .sort((a, b) => countCoveredPoints(a) - countCoveredPoints(b))[0];
      if (!box) continue;
      drawnLabels.add(label);
      occupiedBoxes.push(box);
      context.strokeText(label, box[0], box[1] + 7);
      context.fillText(label, box[0], box[1] + 7);
    }
  }
}
