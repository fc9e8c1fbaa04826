import { diff } from "@codemirror/merge";
import { repair, type Outcome } from "../../pkg/index.js";
import type { Texts } from "./state";

export interface Result extends Outcome {
  /** The render that the output came from. */
  render: string;
  /** Where they differ, as `fromA`, `toA`, `fromB` and `toB`. */
  changes: [number, number, number, number][];
}

async function work({ render, baseline, config }: Texts): Promise<Result> {
  const given = (text: string): string | undefined => (text.trim() === "" ? undefined : text);
  const outcome = await repair({ render, baseline: given(baseline), config: given(config) });
  return { ...outcome, render, changes: changesBetween(render, outcome.output ?? render) };
}

/** A repair neither adds nor removes a document, so they pair up, and most of a large render needs no diff. */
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

addEventListener("message", ({ data }: MessageEvent<Texts>) => {
  // Reported as the worker's own error, so that the page replaces it: after a trap, its memory is not to be trusted.
  work(data).then((result) => postMessage(result), reportError);
});
