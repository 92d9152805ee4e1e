// Building and updating elements. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

/** Make the children of `shown` like those of `wanted`, in place, so focus, scroll and typing survive. */
export function patch(shown, wanted) {
  const fresh = [...wanted.childNodes];
  while (shown.childNodes.length > fresh.length) shown.lastChild.remove();
  const stale = [...shown.childNodes];
  fresh.forEach((next, index) => {
    const node = stale[index];
    if (!node) shown.append(next);
    else if (node.nodeName !== next.nodeName || node.dataset?.key !== next.dataset?.key) node.replaceWith(next);
    else if (node instanceof Text) node.data === next.data || (node.data = next.data);
    else update(node, next);
  });
}

function update(element, next) {
  for (const name of element.getAttributeNames()) {
    if (!next.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
  element.onclick = next.onclick;
  element.onsubmit = next.onsubmit;
  patch(element, next);
}
