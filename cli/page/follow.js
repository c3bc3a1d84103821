// Refreshing without a server. A page from a file cannot fetch itself, but it can load itself in a hidden frame. That
// copy, the probe, hands over its data if it is newer.

/** In a probe, the stamp of the page that asks. Otherwise null. */
const askedSince = parent === window ? null : new URLSearchParams(location.search).get("since");

/** A served page answers only its own site. Files have no origin to name. */
const answer = (message) => parent.postMessage(message, location.protocol === "file:" ? "*" : location.origin);

if (askedSince === STAMP) {
  answer({ stamp: STAMP });
  stop();
}

/** Calls `show(stamp, text)` with the data of each newer page, until one is written without a stamp. */
function follow(stamp, show) {
  const [pause, patience] = [1000, 10000];
  let probe, timer;
  const askIn = (delay) => {
    clearTimeout(timer);
    timer = setTimeout(ask, delay);
  };
  function ask() {
    probe?.remove();
    const address = new URL(location);
    address.hash = "";
    address.searchParams.set("since", stamp);
    address.searchParams.set("time", Date.now());
    probe = Object.assign(document.createElement("iframe"), { hidden: true, src: address });
    document.body.append(probe);
    askIn(patience);
  }
  addEventListener("message", ({ source, data }) => {
    if (!source || source !== probe?.contentWindow) return;
    probe.remove();
    if (data.text && !isDragging()) show((stamp = data.stamp), data.text);
    if (stamp) askIn(pause);
    else clearTimeout(timer);
  });
  askIn(pause);
}
