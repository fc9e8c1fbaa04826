import { FIELDS, mapFields, type Texts } from "./state";

const PREFIX = "#v1=";
/** Browsers stop at about 2 MB of URL, and chat programs much sooner. */
const MOST_SHARED_CHARACTERS = 1_000_000;
/** A short link can inflate to far more than anyone shared. */
const MOST_INFLATED_BYTES = 8 * MOST_SHARED_CHARACTERS;

/** The fragment of a link, which browsers send to no server. The texts must be reduced ones. */
export async function toFragment(texts: Texts, differing: string[]): Promise<string> {
  if (FIELDS.reduce((sum, field) => sum + texts[field].length, 0) > MOST_SHARED_CHARACTERS) {
    throw new Error("This is too large for a link. Keep only the workloads and what selects them.");
  }
  const json = JSON.stringify({ ...texts, ...(differing.length > 0 && { differing }) });
  const bytes = new Uint8Array(
    await new Response(new Blob([json]).stream().pipeThrough(new CompressionStream("gzip"))).arrayBuffer(),
  );
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return PREFIX + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** Rejects if the fragment is damaged. */
export async function fromFragment(fragment: string): Promise<{ texts: Texts; differing: string[] }> {
  if (!fragment.startsWith(PREFIX)) throw new Error("not a share link");
  const binary = atob(fragment.slice(PREFIX.length).replaceAll("-", "+").replaceAll("_", "/"));
  const packed = new Blob([Uint8Array.from(binary, (character) => character.charCodeAt(0))]);
  let inflated = 0;
  const limit = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      inflated += chunk.length;
      if (inflated > MOST_INFLATED_BYTES) throw new Error("too large");
      controller.enqueue(chunk);
    },
  });
  const state = (await new Response(
    packed.stream().pipeThrough(new DecompressionStream("gzip")).pipeThrough(limit),
  ).json()) as Record<string, unknown>;
  const texts = mapFields((field) => {
    const text = state[field];
    if (typeof text !== "string") throw new Error(`no ${field}`);
    return text;
  });
  const differing = Array.isArray(state.differing) ? state.differing.map(String) : [];
  return { texts, differing };
}
