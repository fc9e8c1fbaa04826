// The page has two documents, and shows one at a time.
//
// The first is the user's own work. It has its own undo history, and nothing but the user's edits changes it.
// The second is a visitor: an example, or a share link. While the user has no work yet, editing the visitor makes it
// their work. Otherwise the visitor is read-only, so that no edit can be lost when the next one is opened.
import type { EditorState } from "@codemirror/state";
import type { Editor } from "./editor";
import { originOf, textOf } from "./origin";
import { FIELDS, mapFields, type Field, type Work } from "./state";
import { storedWork, storeWork } from "./storage";

/** The first line of the copy in a share link. It also gives the copy away after a cut and paste. */
const CUT_DOWN = /^# Cut down to .* Not for applying\./m;

export interface Visitor extends Work {
  /** An example's title. A link has none. */
  title?: string;
  story: string;
}

type States = Record<Field, EditorState>;

export class Desk {
  /** Set while the editors show a visitor. */
  visitor: Visitor | undefined;
  /** The user's own work, for as long as the editors show a visitor. */
  #putAway: States;

  constructor(private readonly editors: Record<Field, Editor>) {
    this.#putAway = this.#statesOf(storedWork() ?? { texts: mapFields(() => ""), isFromLink: false }, false);
    this.#show(this.#putAway);
  }

  /** What the editors show. */
  get shown(): Work {
    return workIn(this.#shownStates());
  }

  get hasOwnWork(): boolean {
    const own = this.#ownStates();
    return FIELDS.some((field) => own[field].doc.length > 0);
  }

  showOwnWork(): void {
    this.#show(this.#ownStates());
    this.visitor = undefined;
  }

  showVisitor(visitor: Visitor): void {
    this.#putAway = this.#ownStates();
    this.visitor = visitor;
    this.#show(this.#statesOf(visitor, this.hasOwnWork));
  }

  /** Copies the visitor over the user's work. In each editor, undo brings the earlier text back. */
  replaceOwnWork(): void {
    const { texts, isFromLink } = this.shown;
    this.showOwnWork();
    for (const field of FIELDS) this.editors[field].replace({ text: texts[field], isFromLink });
  }

  /** Only what can be edited is ever edited, so whatever the editors show is now the user's own work. */
  noteEdit(): void {
    this.visitor = undefined;
  }

  /** False if the tab's storage is full. */
  store(): boolean {
    return storeWork(workIn(this.#ownStates()));
  }

  #shownStates(): States {
    return mapFields((field) => this.editors[field].state);
  }

  #ownStates(): States {
    return this.visitor ? this.#putAway : this.#shownStates();
  }

  #statesOf({ texts, isFromLink }: Work, isReadOnly: boolean): States {
    return mapFields((field) => this.editors[field].newState({ text: texts[field], isFromLink }, isReadOnly));
  }

  #show(states: States): void {
    for (const field of FIELDS) this.editors[field].state = states[field];
  }
}

function workIn(states: States): Work {
  const texts = mapFields((field) => textOf(states[field]));
  return { texts, isFromLink: originOf(states.render).isFromLink || CUT_DOWN.test(texts.render) };
}
