import init, { repair as repairToJson } from "./core.js";
import type { Input, Outcome } from "./types.js";

export type * from "./types.js";

let loading: Promise<unknown> | undefined;

/**
 * Repairs a render against what is running. Unusable input does not throw: it is a finding, with `exitCode` 2.
 * The first call loads the WebAssembly module from beside this file.
 */
export async function repair({ render, baseline, config }: Input): Promise<Outcome> {
  if (typeof render !== "string" || [baseline, config].some((text) => typeof (text ?? "") !== "string")) {
    throw new TypeError("repair({ render, baseline, config }) takes YAML or JSON text");
  }
  loading ??= init().catch((error: unknown) => {
    loading = undefined;
    throw error;
  });
  await loading;
  return JSON.parse(repairToJson(render, baseline, config)) as Outcome;
}
