// Making elements. Text goes into the page only as text.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @param {string} id */
export const canvasById = (id) => /** @type {HTMLCanvasElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Node | (string | Node)[]} content
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 */
export function element(tag, content = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[content].flat());
  return made;
}

const MESSAGE_MS = 8000;
let timer = 0;

/** Show a message for a while or, if it `stays`, until the next. @param {string} text */
export function say(text, { stays = false } = {}) {
  clearTimeout(timer);
  byId("message").textContent = text;
  if (!stays) timer = setTimeout(() => byId("message").replaceChildren(), MESSAGE_MS);
}
