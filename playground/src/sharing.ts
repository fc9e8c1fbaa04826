// The dialog that shows what a link would hold, before there is one.
import { element, find } from "./dom";
import { toFragment } from "./share";
import { FIELDS, TITLES } from "./state";
import type { Shareable } from "./worker";

const dialog = find("#sharing", HTMLDialogElement);

/** Gives the link's fragment if the user goes ahead. Rejects if there can be no link. */
export async function offerLink(shareable: Shareable | null): Promise<string | undefined> {
  if (!shareable)
    throw new Error("A link can be made only from input that can be read. Correct the error first.");
  const { texts, differing, leftOut } = shareable;
  const fragment = await toFragment(texts, differing);
  const parts = FIELDS.filter((field) => texts[field] !== "").flatMap((field) => {
    const text = element("pre", "", texts[field]);
    text.tabIndex = 0;
    return [element("h3", "", TITLES[field]), text];
  });
  find(".contents", HTMLElement, dialog).replaceChildren(...parts);
  const doubt = find(".warning", HTMLElement, dialog);
  doubt.hidden = differing.length === 0;
  doubt.textContent =
    leftOut.length > 0
      ? `The link leaves out these findings, because they depend on other fields: ${leftOut.join("; ")}.`
      : `The reader will see other findings than you, under these rules: ${differing.join(", ")}.`;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  return dialog.returnValue === "" ? undefined : fragment;
}

for (const button of dialog.querySelectorAll("button")) {
  button.addEventListener("click", () => dialog.close(button.value));
}
