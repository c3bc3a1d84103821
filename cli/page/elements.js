// Building blocks of the page. Names from a report only ever become text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const note = (...children) => element("span", { className: "note" }, ...children);

function swatch({ colour, border = "solid" }) {
  const made = element("i", { className: "swatch" });
  made.style.borderTop = `3px ${border} ${colour}`;
  return made;
}

function card(title, aside, ...children) {
  const heading = element("div", { className: "title" }, element("h3", {}, title), aside && note(aside));
  return element("div", { className: "card" }, heading, ...children);
}

/** Changes the view. In a new tab it opens that view. */
function link(changes, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(changes);
  };
  return element("a", { href: addressOf(changes), onclick }, ...children);
}

const withOpen = (name, open) => ({ open: [...view.open.filter((other) => other !== name), ...(open ? [name] : [])] });

/** Stays unfolded when the page is rebuilt. `contents()` is called only once it is. */
function folded(name, summary, contents) {
  const open = view.open.includes(name);
  const made = element("details", { open }, element("summary", {}, summary), open && contents());
  made.ontoggle = () => {
    if (made.open && made.children.length === 1) made.append(contents());
    remember(withOpen(name, made.open));
  };
  return made;
}

/** The first `limit` of some cards, and a button for the rest. An entry has a `name`, and `make()` gives its card. */
function grid(name, entries, limit) {
  const open = view.open.includes(name);
  const rest = entries.slice(limit);
  const names = rest.slice(0, 40).map((entry) => entry.name).join(" · ");
  const button = element("button", { className: "more", onclick: () => choose(withOpen(name, !open)) },
    element("b", {}, open ? "Show fewer" : `Show ${counted(rest.length)} more`), !open && note(names));
  const cards = (open ? entries : entries.slice(0, limit)).map((entry) => entry.make());
  return element("div", {}, element("div", { className: "grid" }, cards), rest.length > 0 && button);
}

function section(title, explanation, entries, limit) {
  const heading = element("div", { className: "controls" }, element("h2", {}, title), note(explanation));
  return entries.length > 0 && element("section", { id: title.toLowerCase() }, heading, grid(title, entries, limit));
}
