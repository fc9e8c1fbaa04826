#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { initSync, run } from "./command.js";
import { system } from "./system.js";

// Node does not exit until V8 has finished optimising the module, which takes longer than most runs.
// So V8 is told to begin optimising only once a run has become long.
setFlagsFromString("--wasm-tiering-budget=2000000000");

try {
  initSync({ module: readFileSync(new URL("command_bg.wasm", import.meta.url)) });
  process.exitCode = run(system, process.argv.slice(2));
} catch (error) {
  // The module has crashed, as when it runs out of memory. Node would exit with 1, which here means a refusal.
  process.exitCode = 2;
  console.error(`error: selector-guard could not finish: ${String(error)}`);
}
