// The side panel, which lists groups, a group's members, search results, or a key's neighbours.

const PAGE_SIZE = 100;

// Calls `onEnter` when `item` gains hover or focus, and `onLeave` when it loses either.
function addHoverHandlers(item, onEnter, onLeave) {
  const onExit = () => item.isConnected && onLeave();
  const enterHandlers = { onpointerenter: onEnter, onfocusin: onEnter };
  return configureNode(item, { ...enterHandlers, onpointerleave: onExit, onfocusout: onExit }, []);
}

const createHeading = (...children) => createHtml("h3", { tabindex: -1 }, children);

function createPaginatedList(items, createItem) {
  const list = createHtml("ol", {});
  const onclick = () => appendPage()?.firstChild.focus();
  const moreButton = createHtml("button", { class: "chip", onclick });
  function appendPage() {
    const start = list.children.length;
    const nodes = items.slice(start, start + PAGE_SIZE).map((item) => createItem(item));
    list.append(...nodes);
    const remainingCount = items.length - list.children.length;
    moreButton.hidden = !remainingCount;
    moreButton.textContent = `Show more (${formatNumber(remainingCount)} left)`;
    return nodes[0];
  }
  appendPage();
  return [list, moreButton];
}

class Explorer {
  constructor() {
    this.panel = getElement("panel");
    this.input = getElement("search");
    this.map = new ScatterPlot((row) => (row < 0 ? this.showGroups() : this.showKey(row, false)));
    this.rowsByGroup = groupBy(data.keys.keys(), getGroup);
    this.input.placeholder = this.input.ariaLabel = `Search ${formatCount(keyCount, data.keyType)}`;
    this.input.addEventListener("input", () => this.showMatches(this.input.value));
    getElement("explorer").addEventListener("keydown", (event) => this.handleKeydown(event));
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target.matches("input")) return;
      event.preventDefault();
      this.input.select();
      this.input.focus();
    });
    this.showGroups();
  }

  handleKeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") this.resetView();
    else if (event.key === "Enter" && event.target === this.input) {
      if (this.input.value.trim()) this.panel.querySelector(".item")?.click();
    } else if (step && event.target !== this.map.canvas) {
      const focusable = [this.input, ...this.panel.querySelectorAll(".item")];
      focusable[Math.max(focusable.indexOf(event.target), 0) + step]?.focus();
    } else return;
    event.preventDefault();
  }

  resetView() {
    this.showGroups();
    this.map.zoomToFit(this.map.rows);
  }

  // `status` is announced by screen readers.
  renderPanel(status, ...children) {
    const hadFocus = this.panel.contains(document.activeElement);
    setChildren(this.panel, children);
    this.panel.scrollTop = 0;
    getElement("status").textContent = status;
    if (hadFocus) (this.panel.querySelector("h3") ?? this.input).focus({ preventScroll: true });
  }

  createBackButton() {
    const label = `← All ${data.groups.clustered ? "clusters" : "groups"}`;
    return createHtml("button", { class: "back", onclick: () => this.resetView() }, label);
  }

  createKeyItem(row, value = "") {
    const item = createListItem(getGroup(row), createKeyLabel(row), value, () => this.showKey(row));
    const onEnter = () => this.map.setTooltip(this.map.isVisible(row) ? row : -1);
    return addHoverHandlers(item, onEnter, () => this.map.setTooltip(-1));
  }

  createGroupItem(group) {
    const rows = this.rowsByGroup.get(group);
    const onclick = () => this.showGroup(group);
    return addHoverHandlers(
      createListItem(group, getGroupName(group), formatNumber(rows.length), onclick),
      () => this.map.setHighlight(rows),
      () => this.map.setHighlight(null),
    );
  }

  showGroups() {
    this.input.value = "";
    const { names, clustered } = data.groups;
    const groups = [...names.keys(), ...(this.rowsByGroup.has(-1) ? [-1] : [])];
    const helpText = clustered
      ? "No groups are known, so these are k-means clusters of the vectors."
      : "Colours repeat among groups that are far apart.";
    this.renderPanel(
      "",
      createHeading(formatCount(names.length, clustered ? "cluster" : "group")),
      (clustered || names.length > 12) && createHelp(helpText),
      createPaginatedList(groups, (group) => this.createGroupItem(group)),
    );
    this.map.setHighlight(null);
  }

  showGroup(group) {
    const rows = this.rowsByGroup.get(group);
    const status = formatCount(rows.length, data.keyType);
    this.renderPanel(
      status,
      this.createBackButton(),
      createHeading(getGroupName(group)),
      createHelp(`${status}, most frequent first`),
      createPaginatedList(rows, (row) => this.createKeyItem(row)),
    );
    this.map.setHighlight(rows);
    this.map.zoomToFit(rows);
  }

  showKey(row, shouldZoom = true) {
    const group = getGroup(row);
    const neighbours = data.neighbours[row];
    const items = neighbours.map((neighbour, rank) =>
      this.createKeyItem(neighbour, (data.cosines[row][rank] / 1000).toFixed(3)),
    );
    const onclick = () => this.showGroup(group);
    this.renderPanel(
      `${data.names[row]}: ${formatCount(neighbours.length, "neighbour")}`,
      this.createBackButton(),
      createHeading(createKeyLabel(row)),
      group >= 0 &&
        createHtml("button", { class: "tag", onclick }, createSwatch(group), getGroupName(group)),
      data.definitions[row] && createHtml("p", { class: "definition" }, data.definitions[row]),
      createHtml("h4", {}, createHtml("span", {}, "Nearest"), createHtml("span", {}, "Cosine")),
      createHtml("ol", { id: "neighbours" }, items),
      !neighbours.length && createPlaceholder(`There is no other ${data.keyType}.`),
    );
    this.map.setHighlight([row, ...neighbours], row);
    if (shouldZoom) this.map.zoomToNeighbours(row, neighbours);
  }

  // Returns exact matches, then prefix matches, then the others, each in order of frequency.
  findMatches(query) {
    this.searchTexts ??= data.keys.map((key, row) => normalizeText(`${key} ${data.names[row]}`));
    const isMatch = createMatcher(query);
    const normalizedQuery = normalizeText(query);
    const [exactRows, prefixRows, otherRows] = [[], [], []];
    for (const row of data.keys.keys()) {
      if (!isMatch(this.searchTexts[row])) continue;
      const code = data.codes[row].split("/").at(-1);
      const fields = [code, data.names[row], data.keys[row]].map(normalizeText);
      if (fields.includes(normalizedQuery)) exactRows.push(row);
      else if (fields.some((field) => field.startsWith(normalizedQuery))) prefixRows.push(row);
      else otherRows.push(row);
    }
    return [...exactRows, ...prefixRows, ...otherRows];
  }

  showMatches(query) {
    if (!query.trim()) return this.resetView();
    const rows = normalizeText(query) ? this.findMatches(query) : [];
    const status = rows.length === 1 ? "1 match" : `${formatNumber(rows.length)} matches`;
    const hint = Object.keys(data.excludedCounts).length ? " It may be among those left out." : "";
    const content = rows.length
      ? [createHeading(status), createPaginatedList(rows, (row) => this.createKeyItem(row))]
      : createPlaceholder(`No ${data.keyType} matches “${query.trim()}”.${hint}`);
    this.renderPanel(status, content);
    this.map.setHighlight(rows);
    this.map.zoomToFit(this.map.rows);
  }
}
