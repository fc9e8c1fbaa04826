import init, * as core from "./core.js";
import type { Input, Outcome } from "./types.js";

export type * from "./types.js";

let loading: Promise<unknown> | undefined;

/**
 * Repairs a render against what is running. Unusable input does not throw: it is a finding, with `exitCode` 2.
 * The first call loads the WebAssembly module from beside this file.
 */
export async function repair(input: Input): Promise<Outcome> {
  return (await call(core.repair, input)) as Outcome;
}

/** The same input with only its kinds, names, labels and selectors, or `null` if it cannot be read. */
export async function reduce(input: Input): Promise<Input | null> {
  return (await call(core.reduce, input)) as Input | null;
}

async function call(exported: typeof core.repair, input: Input): Promise<unknown> {
  const { render, baseline, config, parseAll = false } = input;
  if (typeof render !== "string" || [baseline, config].some((text) => typeof (text ?? "") !== "string")) {
    throw new TypeError("{ render, baseline, config } must be YAML or JSON text");
  }
  loading ??= init().catch((error: unknown) => {
    loading = undefined;
    throw error;
  });
  await loading;
  return JSON.parse(exported(render, baseline, config, parseAll));
}
