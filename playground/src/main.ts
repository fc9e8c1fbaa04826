import { Desk, type Visitor } from "./desk";
import { showDiff } from "./diff";
import { element, find, withCode } from "./dom";
import { Editor } from "./editor";
import { Engine } from "./engine";
import { fieldOf, showFindings } from "./findings";
import { showPicture } from "./picture";
import { PRESETS, type Preset } from "./presets";
import { helmRecipe, kustomizeRecipe } from "./recipe";
import { fromFragment } from "./share";
import { offerLink } from "./sharing";
import { FIELDS, mapFields, type Texts } from "./state";
import { markBusy, markStale, showNotice, showStatus, verdict } from "./status";
import { showSummary } from "./summary";
import { aboutLink } from "./wording";
import type { Result, Shareable } from "./worker";

const TYPING_PAUSE_MS = 150;
const HINTS: Texts = {
  baseline: "Paste or drop what is running. Leave it empty for a first install.",
  render: "Paste or drop the manifests that you are about to apply.",
  config: "For example:\nspec:\n  strip:\n    keys: [app.kubernetes.io/part-of]",
};

const button = (id: string): HTMLButtonElement => find(`#${id}`, HTMLButtonElement);
const editors = mapFields(
  (field) => new Editor(find(`[data-editor=${field}]`, HTMLElement), HINTS[field], onEdit),
);
const desk = new Desk(editors);
const engine = new Engine(show, (hasLoaded) => {
  markStale(true);
  const trouble = hasLoaded
    ? "The repair stopped twice on this input."
    : "The page could not load its WebAssembly module, so nothing was checked. Your input is not at fault.";
  showStatus(trouble, "error", () => run(false));
});
let output: string | null = null;
let latest: Result | undefined;
let pause: ReturnType<typeof setTimeout> | undefined;
function onEdit(): void {
  desk.noteEdit();
  leaveLink();
  refresh();
}

/** Takes a share link out of the address bar, because the editors no longer show that link's text. */
function leaveLink(): void {
  if (location.hash !== "") history.replaceState(null, "", location.pathname);
}

function refresh(): void {
  tellStory();
  markBusy();
  offer(null, false);
  clearTimeout(pause);
  pause = setTimeout(() => run(false), TYPING_PAUSE_MS);
}

function run(isForSharing: boolean): void {
  clearTimeout(pause);
  find("#unkept", HTMLElement).hidden = desk.store() || !desk.hasOwnWork;
  engine.submit({ texts: desk.shown.texts, isForSharing });
}

function show(result: Result): void {
  for (const field of FIELDS)
    editors[field].mark(result.findings.filter((finding) => fieldOf(finding) === field));
  showFindings(result.findings, (field, line) => editors[field].jumpTo(line));
  showStatus(...verdict(result));
  markStale(result.exitCode === 2);
  offer(desk.shown.isFromLink ? null : result.output, result.exitCode !== 2);
  if (result.shareable !== undefined)
    share(result.shareable).catch((error: unknown) => showNotice((error as Error).message));
  if (result.exitCode === 2) return;
  latest = result;
  showSummary(result.workloads);
  showPicture(result.graph);
  showDiff(result);
  showRecipe();
}

function offer(text: string | null, hasRecipe: boolean): void {
  button("copy-recipe").disabled = !hasRecipe;
  output = text;
  button("copy-output").disabled = button("download").disabled = text === null;
}

function showRecipe(): void {
  const recipe =
    find("[name=host]:checked", HTMLInputElement).value === "helm" ? helmRecipe : kustomizeRecipe;
  if (latest) find("#recipe", HTMLElement).textContent = recipe(latest);
}

function tellStory(): void {
  const { visitor } = desk;
  const isReadOnly = visitor !== undefined && desk.hasOwnWork;
  const story = visitor?.story ?? (desk.shown.isFromLink ? aboutLink([]) : "Your own manifests.");
  find("#story", HTMLElement).replaceChildren(...withCode(story));
  find("#read-only", HTMLElement).hidden = !isReadOnly;
  for (const choice of document.querySelectorAll("#presets [aria-pressed]"))
    choice.ariaPressed = String(visitor ? choice.textContent === visitor.title : choice.id === "own");
}

/** With no visitor, this shows the user's own work. */
function switchTo(visitor: Visitor | undefined): void {
  if (visitor) desk.showVisitor(visitor);
  else desk.showOwnWork();
  showNotice("");
  refresh();
}

const asVisitor = (preset: Preset): Visitor => ({ ...preset, isFromLink: false });

/** Opens the link in the address. Without one it shows the user's work, or the first example if there is none. */
async function followAddress(): Promise<void> {
  const hasLink = location.hash.length > 1;
  const link = hasLink ? await fromFragment(location.hash).catch(() => undefined) : undefined;
  if (link) {
    switchTo({ texts: link.texts, isFromLink: true, story: aboutLink(link.differing) });
    return;
  }
  switchTo(desk.hasOwnWork || !PRESETS[0] ? undefined : asVisitor(PRESETS[0]));
  if (hasLink) showNotice("This share link is damaged or cut short, so it was not opened.");
}

/** Copies text to the clipboard. Returns false if the browser forbids that, as it does on a page without HTTPS. */
async function copy(text: string, from: HTMLButtonElement): Promise<boolean> {
  const label = (from.dataset.label ??= from.textContent);
  const isCopied = await Promise.resolve()
    .then(() => navigator.clipboard.writeText(text))
    .then(
      () => true,
      () => false,
    );
  from.textContent = isCopied ? "Copied" : "Not copied";
  setTimeout(() => (from.textContent = label), 1500);
  return isCopied;
}

async function share(shareable: Shareable | null): Promise<void> {
  showNotice("");
  const fragment = await offerLink(shareable);
  if (fragment === undefined) return;
  const link = new URL(fragment, location.href).href;
  const isCopied = await copy(link, button("share"));
  showNotice(isCopied ? "The link is copied." : `The browser did not allow copying. The link is ${link}`);
}

function download(): void {
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob([output ?? ""], { type: "application/yaml" }));
  link.download = "repaired.yaml";
  link.click();
  URL.revokeObjectURL(link.href);
}

function setDark(isDark: boolean): void {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  button("theme").ariaPressed = String(isDark);
}

for (const preset of PRESETS) {
  const choice = element("button", "", preset.title);
  choice.ariaPressed = "false";
  choice.addEventListener("click", () => {
    leaveLink();
    switchTo(asVisitor(preset));
  });
  find("#presets", HTMLElement).append(choice);
}
button("own").addEventListener("click", () => {
  leaveLink();
  switchTo(undefined);
});
button("replace").addEventListener("click", () => {
  desk.replaceOwnWork();
  onEdit();
  showNotice("This is now your work. In each editor, undo brings your earlier text back.");
});
button("skip").addEventListener("click", () => button("download").focus());
button("share").addEventListener("click", () => run(true));
button("theme").addEventListener("click", () => setDark(button("theme").ariaPressed !== "true"));
button("download").addEventListener("click", download);
button("copy-output").addEventListener("click", () => void copy(output ?? "", button("copy-output")));
button("copy-recipe").addEventListener(
  "click",
  () => void copy(find("#recipe", HTMLElement).textContent, button("copy-recipe")),
);
for (const radio of document.querySelectorAll("[name=host]")) radio.addEventListener("change", showRecipe);
addEventListener("pagehide", () => desk.store());
addEventListener("hashchange", () => void followAddress());
setDark(matchMedia("(prefers-color-scheme: dark)").matches);
void followAddress();
