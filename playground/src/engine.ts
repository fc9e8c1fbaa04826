import type { Texts } from "./state";
import type { Result } from "./worker";

/** A worker that was killed sends no event, so silence is all there is to go by. */
const PATIENCE_MS = 4000;
const PATIENCE_MS_PER_CHARACTER = 0.002;

/** Runs one repair at a time in a worker, always on the newest texts, and replaces a worker that dies. */
export class Engine {
  #worker: Worker | undefined;
  #running: Texts | undefined;
  #waiting: Texts | undefined;
  #watchdog: ReturnType<typeof setTimeout> | undefined;
  #failures = 0;

  constructor(
    private readonly onResult: (result: Result) => void,
    private readonly onFailure: () => void,
  ) {}

  submit(texts: Texts): void {
    this.#waiting = texts;
    if (!this.#running) this.#start();
  }

  #start(): void {
    [this.#running, this.#waiting] = [this.#waiting, undefined];
    clearTimeout(this.#watchdog);
    if (!this.#running) return;
    const size = this.#running.render.length + this.#running.baseline.length;
    // The second try gets far longer, in case it was only a slow download.
    const patience = (PATIENCE_MS + size * PATIENCE_MS_PER_CHARACTER) * (this.#failures === 0 ? 1 : 10);
    this.#watchdog = setTimeout(() => this.#recover(), patience);
    this.#worker ??= this.#spawn();
    this.#worker.postMessage(this.#running);
  }

  #spawn(): Worker {
    const worker = new Worker(new URL("worker.ts", import.meta.url), { type: "module" });
    worker.addEventListener("message", ({ data }: MessageEvent<Result>) => {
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
      this.onFailure();
    }
    this.#start();
  }
}
