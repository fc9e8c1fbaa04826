import { defineConfig } from "vite";

export default defineConfig({
  // So that the built page works from any folder of any static server.
  base: "./",
  worker: { format: "es" },
  build: { chunkSizeWarningLimit: 800 },
  preview: { host: "127.0.0.1" },
});
