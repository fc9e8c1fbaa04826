// Node cannot fetch a file, so there the module is loaded ahead of the first call.
import { readFileSync } from "node:fs";
import { initSync } from "./core.js";

initSync({ module: readFileSync(new URL("core_bg.wasm", import.meta.url)) });

export * from "./index.js";
