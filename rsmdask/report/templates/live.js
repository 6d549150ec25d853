// Asks the server for the page's parts, and changes only what differs, so the focus stays put.
const viewer = Math.random().toString(36).slice(2);
const [connection, state, figures] = document.querySelectorAll("#connection, #status, #figures");
let latest, failures = 0, turn = 0;

// A hidden tab's own timers run once a minute, and would miss the end of the run.
const clock = new Worker(URL.createObjectURL(new Blob(
  ["onmessage = ({data}) => setTimeout(() => postMessage(data.turn), data.pause)"],
  {type: "text/javascript"},
)));
clock.onmessage = ({data}) => data === turn && refresh();

function patch(old, fresh) {
  const children = [...old.childNodes], wanted = [...fresh.childNodes];
  children.slice(wanted.length).forEach(child => child.remove());
  wanted.forEach((node, at) => {
    const child = children[at];
    if (!child) return old.append(node);
    if (child.isEqualNode(node)) return;
    if (!node.attributes || child.nodeName !== node.nodeName) return child.replaceWith(node);
    for (const {name} of [...child.attributes]) if (!node.hasAttribute(name)) child.removeAttribute(name);
    for (const {name, value} of node.attributes) child.setAttribute(name, value);
    patch(child, node);
  });
}

function show(part, html) {
  const fresh = document.createElement("template");
  fresh.innerHTML = html;  // the server has escaped every name
  patch(part, fresh.content);
}

async function refresh() {
  const own = ++turn, address = new URL(location);
  address.searchParams.set("viewer", viewer);
  address.searchParams.set("has", figures.dataset.version);
  try {
    const update = await (await fetch(address, {signal: AbortSignal.timeout(15000)})).json();
    if (own !== turn) return;
    [latest, failures] = [update, 0];
    document.title = update.title;
    show(connection, "");
    show(state, update.status);
    if (update.figures !== null) show(figures, update.figures);
    figures.dataset.version = update.version;
  } catch {
    if (own === turn && ++failures === 2 && latest) showSilence();
  }
  clock.postMessage({turn: own, pause: 1000 * (failures ? Math.min(2 ** failures / 4, 30) : latest.pause)});
}

// What was running when the server fell silent is no longer known to be.
function showSilence() {
  show(connection, latest.if_silent);
  if (!latest.title_if_silent) return;
  document.title = latest.title_if_silent;
  state.querySelectorAll(".while-alive").forEach(each => each.remove());
  for (const badge of state.querySelectorAll(".Running, .Stalled, .Waiting")) {
    [badge.className, badge.textContent] = ["state", latest.title_if_silent];
  }
}

figures.addEventListener("change", ({target}) => {
  const address = new URL(location);
  if (target.value) address.searchParams.set(target.name, target.value);
  else address.searchParams.delete(target.name);
  history.replaceState(null, "", address);
  refresh();
});
refresh();
