/** Strings become text nodes, so nothing that a user wrote is ever read as markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function find<T extends Element>(
  selector: string,
  type: new () => T,
  within: ParentNode = document,
): T {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** Turns a message into nodes, in which each part between backticks is a `<code>` element. */
export function withCode(text: string): (Node | string)[] {
  return text.split("`").map((part, index) => (index % 2 === 1 ? element("code", "", part) : part));
}

export function counted(count: number, noun: string): string {
  return `${String(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Such as `shop/web`, or `web` for an object that names no namespace. */
export function fullName({ name, namespace }: { name: string; namespace?: string | undefined }): string {
  return namespace ? `${namespace}/${name}` : name;
}

const PAGE_SIZE = 100;

/**
 * Shows the first rows, and a button for more, because thousands of rows would make typing slow.
 * `wrap` puts that button into a row of the list or the table.
 */
export function showInPages<T>(
  parent: HTMLElement,
  all: T[],
  row: (one: T) => HTMLElement,
  wrap: (more: HTMLElement) => HTMLElement,
): void {
  const append = (from: number): HTMLElement | undefined => {
    const rows = all.slice(from, from + PAGE_SIZE).map(row);
    const left = all.length - from - rows.length;
    parent.append(...rows);
    if (left === 0) return rows[0];
    const more = element("button", "", `Show more (${String(left)} left)`);
    const last = parent.appendChild(wrap(more));
    more.addEventListener("click", () => {
      last.remove();
      const first = append(from + PAGE_SIZE);
      first?.setAttribute("tabindex", "-1");
      first?.focus();
    });
    return rows[0];
  };
  parent.replaceChildren();
  append(0);
}
