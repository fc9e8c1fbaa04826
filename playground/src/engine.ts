import type { Job, Result } from "./worker";

/** A worker that the browser has killed sends no event. So a worker that is silent for this long counts as dead. */
const PATIENCE_MS = 4000;
const PATIENCE_MS_PER_CHARACTER = 0.002;

/** Runs one repair at a time in a worker, always on the newest texts, and replaces a worker that dies. */
export class Engine {
  #worker: Worker | undefined;
  #running: Job | undefined;
  #waiting: Job | undefined;
  #watchdog: ReturnType<typeof setTimeout> | undefined;
  #failures = 0;
  #hasLoaded = false;

  constructor(
    private readonly onResult: (result: Result) => void,
    private readonly onFailure: (hasLoaded: boolean) => void,
  ) {}

  submit(job: Job): void {
    this.#waiting = job;
    if (!this.#running) this.#start();
  }

  #start(): void {
    [this.#running, this.#waiting] = [this.#waiting, undefined];
    clearTimeout(this.#watchdog);
    if (!this.#running) return;
    const size = this.#running.texts.render.length + this.#running.texts.baseline.length;
    // The second try gets far longer, in case it was only a slow download.
    const patience = (PATIENCE_MS + size * PATIENCE_MS_PER_CHARACTER) * (this.#failures === 0 ? 1 : 10);
    this.#watchdog = setTimeout(() => this.#recover(), patience);
    this.#worker ??= this.#spawn();
    this.#worker.postMessage(this.#running);
  }

  #spawn(): Worker {
    const worker = new Worker(new URL("worker.ts", import.meta.url), { type: "module" });
    this.#hasLoaded = false;
    worker.addEventListener("message", ({ data }: MessageEvent<Result | "loaded">) => {
      this.#hasLoaded = true;
      if (data === "loaded") return;
      this.#failures = 0;
      if (!this.#waiting) this.onResult(data);
      this.#start();
    });
    worker.addEventListener("error", (event) => {
      event.preventDefault();
      this.#recover();
    });
    return worker;
  }

  #recover(): void {
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#failures += 1;
    if (this.#failures === 1) {
      this.#waiting ??= this.#running;
    } else {
      this.#failures = 0;
      this.onFailure(this.#hasLoaded);
    }
    this.#start();
  }
}
