// Unsaved work. It is kept in the tab's own storage, and so goes when the tab closes.
//
// Each entry of the tab's history has its own draft, so Back and Forward never put one over another.
import { FIELDS, type Work } from "./state";

const LATEST = "selector-guard-draft";
const SET_ASIDE = "selector-guard-set-aside";

/** Work that an example took the place of, the newest last. Also in memory, in case it cannot be stored. */
const setAside = ((read(SET_ASIDE) ?? []) as unknown[]).filter(isWork);
let entry = "";

/** Switches to the history entry that is showing. `draft` is what it was left with, if it has been seen before. */
export function enter(): { isNew: boolean; draft: Work | undefined } {
  const known = (history.state as { entry?: string } | null)?.entry;
  const latest = read(LATEST);
  entry = known ?? `${LATEST}-${String(Date.now())}-${String(history.length)}`;
  history.replaceState({ entry }, "");
  // An address that was typed in goes on with the tab's latest work.
  const draft = read(known ?? String(latest));
  return { isNew: known === undefined, draft: isWork(draft) ? draft : undefined };
}

/** False if it does not fit, or the browser forbids storage. Then no older draft is left to come back. */
export function keepDraft(draft: Work | undefined): boolean {
  return store(entry, draft) && store(LATEST, entry);
}

export function hasWorkSetAside(): boolean {
  return setAside.length > 0;
}

export function setWorkAside(work: Work): boolean {
  setAside.push(work);
  return store(SET_ASIDE, setAside);
}

/** The newest. `instead` goes to the back, so that pressing again and again visits all of it. */
export function takeWorkBack(instead: Work | undefined): Work | undefined {
  const work = setAside.pop();
  if (instead) setAside.unshift(instead);
  store(SET_ASIDE, setAside);
  return work;
}

function store(key: string, value: unknown): boolean {
  try {
    sessionStorage.removeItem(key);
    if (value !== undefined) sessionStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

function read(key: string): unknown {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? "");
  } catch {
    return undefined;
  }
}

function isWork(value: unknown): value is Work {
  const texts = (value as Partial<Work> | undefined)?.texts;
  return FIELDS.every((field) => typeof texts?.[field] === "string");
}
