// The user's work is kept in the tab's own storage. So it outlives a reload, and goes when the tab closes.
import { FIELDS, type Work } from "./state";

const KEY = "selector-guard-work";

/** False if the work does not fit, or the browser forbids storage. What was stored before then stays. */
export function storeWork(work: Work): boolean {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(work));
    return true;
  } catch {
    return false;
  }
}

export function storedWork(): Work | undefined {
  try {
    const work = JSON.parse(sessionStorage.getItem(KEY) ?? "") as Partial<Work> | null;
    return FIELDS.every((field) => typeof work?.texts?.[field] === "string") ? (work as Work) : undefined;
  } catch {
    return undefined;
  }
}
