export const FIELDS = ["baseline", "render", "config"] as const;

export type Field = (typeof FIELDS)[number];

/** The three editors' texts. */
export type Texts = Record<Field, string>;

export interface Work {
  texts: Texts;
  /** The texts are the cut-down copy from a share link, which must never be applied. */
  isFromLink: boolean;
}

/** The headings of the three editors. */
export const TITLES: Texts = { baseline: "Running", render: "About to be applied", config: "Config" };

export function isField(name: unknown): name is Field {
  return FIELDS.some((field) => field === name);
}

export function mapFields<T>(make: (field: Field) => T): Record<Field, T> {
  return { baseline: make("baseline"), render: make("render"), config: make("config") };
}
