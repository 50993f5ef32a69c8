// Branches are made when they are opened, so the page stays quick however large the tree is.
// Users' text reaches the page only as textContent.
const { names, merges, clusters, values, codes, colors, things } = JSON.parse(
  document.getElementById("data").textContent,
);
const n = names.length, root = 2 * n - 2, PAGE = 200, MATCHES = 30;
const size = new Int32Array(2 * n - 1).fill(1), start = new Int32Array(2 * n - 1);
const leafAt = new Int32Array(n);
const children = (node) => [merges[2 * (node - n)], merges[2 * (node - n) + 1]];
for (let node = n; node <= root; node++) size[node] = children(node).reduce((a, c) => a + size[c], 0);
for (let node = root; node >= n; node--) {
  const [left, right] = children(node);
  [start[left], start[right]] = [start[node], start[node] + size[left]];
}
for (let leaf = 0; leaf < n; leaf++) leafAt[start[leaf]] = leaf;
const leaves = (node) => leafAt.subarray(start[node], start[node] + size[node]);
const holds = (node, leaf) => start[node] <= start[leaf] && start[leaf] < start[node] + size[node];

function make(tag, parent, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// A run of merges that each add little is shown as one list, from its core outward.
function parts(node) {
  const found = [];
  for (;;) {
    const [small, large] = children(node).sort((a, b) => size[a] - size[b]);
    found.push(small);
    if (large < n || size[small] > Math.max(1, size[node] / 20)) return [large, ...found.reverse()];
    node = large;
  }
}

function describe(node, label) {
  const own = leaves(node);
  if (codes && node < n) make("i", label, "", "swatch").style.background = colors[codes[node]];
  if (node < n) {
    make("bdi", label, names[node]);
    if (values) make("small", label, values[node]);
    return;
  }
  if (codes) {
    const counts = colors.map(() => 0), mix = make("span", label, "", "mix");
    for (const leaf of own) counts[codes[leaf]]++;
    counts.forEach((flex, code) => Object.assign(make("i", mix).style, { flex, background: colors[code] }));
  }
  make("b", label, `${size[node].toLocaleString("en")} ${things}`);
  const isOne = clusters && clusters[own[0]] >= 0 && own.every((leaf) => clusters[leaf] === clusters[own[0]]);
  const some = Array.from(own.subarray(0, 3), (leaf) => names[leaf].slice(0, 24)).join(", ");
  make("small", label, `${isOne ? `cluster ${clusters[own[0]]} · ` : ""}${some}${own.length > 3 ? ", …" : ""}`);
}

// Adds a node to a list. Returns a function that unfolds the way to one of its leaves.
function show(node, list) {
  const row = make("li", list);
  if (node < n) return describe(node, row), () => row;
  const branch = make("details", row), made = [];
  describe(node, make("summary", branch));
  const inner = make("ul", branch), more = make("button", branch);
  let all;
  function extend(count) {
    all ??= parts(node);
    while (made.length < Math.min(count, all.length)) made.push(show(all[made.length], inner));
    more.textContent = `Show more of these ${all.length.toLocaleString("en")}`;
    more.hidden = made.length === all.length;
  }
  more.onclick = () => extend(made.length + PAGE);
  branch.ontoggle = () => branch.open && extend(PAGE);
  return (leaf) => {
    extend(PAGE);
    const place = Math.max(0, all.findIndex((part) => holds(part, leaf)));
    extend(place + 1);
    branch.open = true;
    return made[place](leaf);
  };
}

const tree = document.getElementById("tree"), found = document.getElementById("found");
const reveal = show(root, tree);
if (n > 1) tree.querySelector("details").open = true;

function goTo(leaf) {
  tree.querySelector(".hit")?.classList.remove("hit");
  const row = reveal(leaf);
  row.classList.add("hit");
  return row;
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const keys = names.map(plain), search = document.getElementById("search");
let matches = [];
search.oninput = () => {
  const query = plain(search.value.trim());
  matches = query ? keys.flatMap((key, leaf) => (key.includes(query) ? [leaf] : [])) : [];
  matches.sort((a, b) => keys[a].length - keys[b].length);
  found.textContent = query ? `${matches.length.toLocaleString("en")} found. ` : "";
  for (const leaf of matches.slice(0, MATCHES)) {
    make("button", found, names[leaf]).onclick = () => goTo(leaf).scrollIntoView({ block: "center" });
  }
  if (matches.length === 1 || keys[matches[0]] === query) goTo(matches[0]);
};
search.onkeydown = ({ key }) => key === "Enter" && found.querySelector("button")?.click();
document.getElementById("fold").onclick = () => {
  for (const branch of tree.querySelectorAll("details details")) branch.open = false;
};
document.getElementById("deeper").onclick = () => {
  const folded = [...tree.querySelectorAll("details:not([open])")];
  const shown = folded.filter((branch) => !branch.parentElement.closest("details:not([open])"));
  for (const branch of shown.slice(0, 2000)) branch.open = true;
};
