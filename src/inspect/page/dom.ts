// Runs in the browser. Everything is built from elements and text nodes, so no name is ever read as markup.
// The few parts of the DOM in use are declared here, which keeps its globals out of the server's code.

export interface Element {
  hidden: boolean;
  className: string;
  value: string;
  checked: boolean;
  readonly clientWidth: number;
  append(...children: Child[]): void;
  replaceChildren(...children: Child[]): void;
  setAttribute(name: string, value: string): void;
  addEventListener(type: string, listener: (event: { preventDefault(): void }) => void): void;
  scrollIntoView(): void;
}

export type Child = Element | string;

interface Browser {
  document: {
    title: string;
    readonly hidden: boolean;
    getElementById(id: string): Element;
    querySelector(selector: string): Element | null;
    createElement(tag: string): Element;
    createElementNS(namespace: string, tag: string): Element;
  };
  navigator: { clipboard?: { writeText(text: string): Promise<void> } };
  location: { origin: string; pathname: string };
  getSelection(): { isCollapsed: boolean; selectAllChildren(element: Element): void };
  addEventListener(type: string, listener: () => void): void;
}

export const browser = globalThis as unknown as Browser;

export function byId(id: string): Element {
  return browser.document.getElementById(id);
}

/** `selector` is a tag and its classes, such as `td.number`. */
export function el(selector: string, ...children: Child[]): Element {
  const [tag, ...classes] = selector.split(".");
  const element = browser.document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  element.append(...children);
  return element;
}

export function shape(tag: string, attributes: Record<string, string | number>, ...children: Child[]): Element {
  const element = browser.document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

export function button(selector: string, label: string, onClick: () => void): Element {
  const element = el(selector, label);
  element.addEventListener("click", onClick);
  return element;
}

/** Each heading is a title and the classes of its column, such as `Queries.number`. */
export function grid(headings: string[], rows: Child[][]): Element {
  const columns = headings.map((heading) => heading.split("."));
  const cell = (tag: string, content: Child, i: number): Element => {
    const [title, ...classes] = columns[i];
    const element = el([tag, ...classes].join("."), content);
    element.setAttribute("data-title", title);
    return element;
  };
  return el(
    "table",
    el("thead", el("tr", ...columns.map(([title], i) => cell("th", title, i)))),
    el("tbody", ...rows.map((row) => el("tr", ...row.map((content, i) => cell("td", content, i))))),
  );
}

/** Text to paste, with a button. Where the clipboard is not offered, as over plain HTTP, the button selects it. */
export function snippet(text: string): Element {
  const code = el("pre", text);
  const copy = button("button", "Copy", () => {
    const select = (): void => browser.getSelection().selectAllChildren(code);
    const { clipboard } = browser.navigator;
    if (clipboard) clipboard.writeText(text).then(() => copy.replaceChildren("Copied"), select);
    else select();
  });
  return el("div.snippet", code, copy);
}

export function figure(value: number): string {
  return value.toLocaleString("en-US", { maximumFractionDigits: 1 });
}

export function clockTime(time: string | number, seconds: boolean): string {
  return new Date(time).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });
}

/** Relative to the page, which may be behind a reverse proxy, and without any password that its address has. */
export async function getJson<T>(path: string, timeoutMs: number): Promise<T> {
  const { origin, pathname } = browser.location;
  const response = await fetch(new URL(path, origin + pathname), { signal: AbortSignal.timeout(timeoutMs) });
  if (response.ok) return (await response.json()) as T;
  const isJson = response.headers.get("content-type")?.includes("json");
  throw new Error(isJson ? ((await response.json()) as { error: string }).error : await response.text());
}
