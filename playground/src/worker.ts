import { diff } from "@codemirror/merge";
import { reduce, repair, type Finding, type Input, type Outcome } from "../../pkg/index.js";
import { mapFields, type Texts } from "./state";

export interface Job {
  texts: Texts;
  isForSharing: boolean;
}

export interface Result extends Outcome {
  texts: Texts;
  /** The render and the output as an editor holds them, with line feeds. */
  shown: { render: string; output: string };
  /** Where the render and the output differ, as `fromA`, `toA`, `fromB` and `toB`. */
  changes: [number, number, number, number][];
  /** What a share link would hold. It is there only if the job asked for it, and `null` if the input cannot be read. */
  shareable?: Shareable | null;
}

export interface Shareable {
  texts: Texts;
  /** The rules of the findings that the reduced texts give differently. */
  differing: string[];
  /** The findings that the reader will not get, each as its rule and its object. */
  leftOut: string[];
}

function asInput({ render, baseline, config }: Texts): Input {
  const given = (text: string): string | undefined => (text.trim() === "" ? undefined : text);
  return { render, baseline: given(baseline), config: given(config) };
}

async function work({ texts, isForSharing }: Job): Promise<Result> {
  // Here people type, so a half-typed ConfigMap must not pass for a result that can be applied.
  const outcome = await repair({ ...asInput(texts), parseAll: true });
  const withLineFeeds = (text: string): string => text.replaceAll(/\r\n?/g, "\n");
  const shown = {
    render: withLineFeeds(texts.render),
    output: withLineFeeds(outcome.output ?? texts.render),
  };
  return {
    ...outcome,
    texts,
    shown,
    changes: changesBetween(shown.render, shown.output),
    ...(isForSharing && { shareable: await shareable(texts, outcome.findings) }),
  };
}

async function shareable(texts: Texts, findings: Finding[]): Promise<Shareable | null> {
  const reduced = await reduce(asInput(texts));
  if (!reduced) return null;
  const theirs = (await repair(reduced)).findings;
  const gist = ({ tags, message }: Finding): string => tags.rule + message.replaceAll(/:\d+/g, "");
  const onlyIn = (one: Finding[], other: Finding[]): Finding[] => {
    const known = new Set(other.map(gist));
    return one.filter((finding) => !known.has(gist(finding)));
  };
  const lost = onlyIn(findings, theirs);
  const differing = [...lost, ...onlyIn(theirs, findings)].map(({ tags }) => tags.rule);
  const leftOut = lost.map(({ tags, resourceRef }) =>
    resourceRef ? `${tags.rule} for ${resourceRef.kind} ${resourceRef.name}` : tags.rule,
  );
  return {
    texts: mapFields((field) => reduced[field] ?? ""),
    differing: [...new Set(differing)],
    leftOut: [...new Set(leftOut)],
  };
}

/** Diffs document by document. A repair never adds or removes one, so most of a large render needs no diff at all. */
function changesBetween(before: string, after: string): Result["changes"] {
  const split = (text: string): string[] => text.split(/^(?=---)/m);
  const documents = [split(before), split(after)] as const;
  const [olds, news] = documents[0].length === documents[1].length ? documents : [[before], [after]];
  let [inOld, inNew] = [0, 0];
  return olds.flatMap((old, index) => {
    const now = news[index] ?? "";
    const changes = old === now ? [] : diff(old, now, { timeout: 1000 });
    const placed: Result["changes"] = changes.map(({ fromA, toA, fromB, toB }) => [
      inOld + fromA,
      inOld + toA,
      inNew + fromB,
      inNew + toB,
    ]);
    inOld += old.length;
    inNew += now.length;
    return placed;
  });
}

const loaded = repair({ render: "" }).then(() => postMessage("loaded"));

addEventListener("message", ({ data }: MessageEvent<Job>) => {
  // A failure is reported as an error of the worker, so that the page starts a new worker. After a WebAssembly trap,
  // the module's memory may be corrupt.
  loaded.then(() => work(data)).then((result) => postMessage(result), reportError);
});
