// Building elements. Strings become text nodes, and the page's policy forbids every way of parsing one as markup.

function build(element, classes, parts) {
  const first = parts[0];
  const attributes = first?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes.filter(Boolean));
  return fill(element, parts);
}

/** Replaces an element's content. Lists are flattened, and null, undefined and false are left out. */
export function fill(element, ...content) {
  element.replaceChildren(...content.flat(Infinity).filter((part) => part != null && part !== false));
  return element;
}

/** `h("a.button", { href }, "Open")`. The attributes are optional. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}
