// A card for each coordinate of Med2Vec's code vectors.

const INITIAL_CARD_COUNT = 12;

// Returns the group with the largest sum of `values`, and its fraction of the total.
function findDominantGroup({ rows, values }) {
  const weights = new Map();
  rows.forEach((row, index) => {
    const group = getGroup(row);
    if (group >= 0) weights.set(group, (weights.get(group) ?? 0) + values[index]);
  });
  const [group, weight] = [...weights].sort((a, b) => b[1] - a[1])[0] ?? [-1, 0];
  return { group, fraction: weight && weight / values.reduce((a, b) => a + b) };
}

function createCoordinateCard({ index, rows, values, positiveCount, group, fraction }, onSelect) {
  const items = rows.map((row, rank) => {
    const value = values[rank].toFixed(2);
    const item = createListItem(getGroup(row), createKeyLabel(row), value, () => onSelect(row));
    item.title = data.names[row];
    item.style.backgroundSize = `${formatPercent(values[rank] / values[0])} 100%`;
    return item;
  });
  const summary = fraction > 0.5 ? `Mostly ${getGroupName(group)}` : "No dominant group";
  const subheading = createHtml("small", {}, `in ${formatCount(positiveCount, "code")}`);
  return createCard(
    createHtml("h3", {}, `Coordinate ${index}`, subheading),
    rows.length
      ? [createHtml("p", { class: "help", title: summary }, summary), createHtml("ol", {}, items)]
      : createPlaceholder("Zero in every code shown."),
  );
}

function renderCoordinates(onSelect) {
  const cards = data.coordinates.map((card, index) => ({
    ...card,
    ...findDominantGroup(card),
    index,
  }));
  // Weight by the code count, because a card with one code trivially has one group.
  cards.sort((a, b) => b.fraction * b.rows.length - a.fraction * a.rows.length);
  const input = getElement("card-search");
  const moreButton = getElement("more-cards");
  const getSearchText = (row) =>
    normalizeText(`${data.keys[row]} ${data.names[row]} ${getGroupName(getGroup(row))}`);

  function renderCards(limit) {
    const query = input.value.trim();
    const isMatch = createMatcher(query);
    const indexMatches = cards.filter((card) => String(card.index) === query);
    const textMatches = cards.filter((card) => !query || card.rows.map(getSearchText).some(isMatch));
    const matches = [...new Set([...indexMatches, ...textMatches])];
    const nodes = matches.slice(0, limit).map((card) => createCoordinateCard(card, onSelect));
    const placeholder = createPlaceholder(`No coordinate matches “${query}”.`);
    setChildren(getElement("cards"), nodes.length ? nodes : placeholder);
    moreButton.hidden = matches.length <= limit;
    moreButton.textContent = `Show all ${formatNumber(matches.length)} coordinates`;
  }

  input.addEventListener("input", () => renderCards(INITIAL_CARD_COUNT));
  moreButton.addEventListener("click", () => {
    renderCards(Infinity);
    getElement("cards").children[INITIAL_CARD_COUNT].querySelector("button")?.focus();
  });
  getElement("coordinates").hidden = false;
  renderCards(INITIAL_CARD_COUNT);
}
