// The files and streams that Node lends to the Rust code: the counterpart of `System` in src/system/mod.rs.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { isatty } from "node:tty";

const TERMINAL = 3;
const LONGEST_WAIT_MS = 30_000;

function sleep(milliseconds: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

/** A parent process may have left a pipe non-blocking. */
function whenReady(attempt: () => number): number {
  for (;;) {
    try {
      return attempt();
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "EOF") return 0;
      if (code !== "EAGAIN") throw error;
      sleep(2);
    }
  }
}

function withFile<T>(path: string, flags: fs.OpenMode, use: (descriptor: number) => T): T {
  const descriptor = fs.openSync(path, flags);
  try {
    return use(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

function readUpTo(descriptor: number, limit: number): Uint8Array {
  // Memory that is never written costs nothing, and one buffer saves copying the input twice.
  const buffer = Buffer.allocUnsafeSlow(limit + 1);
  let total = 0;
  for (let length = 1; length > 0 && total <= limit; total += length) {
    length = whenReady(() => fs.readSync(descriptor, buffer.subarray(total)));
  }
  return buffer.subarray(0, total);
}

function writeAll(descriptor: number, bytes: Uint8Array): void {
  for (let written = 0; written < bytes.length;) {
    written += whenReady(() => fs.writeSync(descriptor, bytes, written));
  }
}

export const system = {
  read(path: string | undefined, limit: number): Uint8Array {
    return path === undefined
      ? readUpTo(0, limit)
      : withFile(path, "r", (descriptor) => readUpTo(descriptor, limit));
  },

  list(path: string): string[] | undefined {
    if (!fs.statSync(path).isDirectory()) return undefined;
    const isFolder = (name: string): boolean => fs.existsSync(`${join(path, name)}/.`);
    return fs.readdirSync(path).map((name) => name + (isFolder(name) ? "/" : ""));
  },

  realPath: (path: string): string => fs.realpathSync.native(path),

  /** Node has no file lock, so whoever creates the hidden file beside `path` has the turn. */
  lockFile(path: string): void {
    const sidecar = join(dirname(path), `.${basename(path)}.in-use`);
    const start = Date.now();
    for (;;) {
      try {
        fs.writeFileSync(sidecar, "", { flag: "wx" });
        break;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
        if (Date.now() - start > LONGEST_WAIT_MS) {
          throw new Error(`another run is writing it; if none is, remove ${sidecar}`, { cause: error });
        }
        sleep(20);
      }
    }
    process.on("exit", () => {
      fs.rmSync(sidecar, { force: true });
    });
  },

  writeToStderrOf(other: number, bytes: Uint8Array): void {
    fs.appendFileSync(`/proc/${String(other)}/fd/2`, bytes);
  },

  replace(path: string, contents: Uint8Array): void {
    const existing = fs.statSync(path, { throwIfNoEntry: false });
    // A device or a pipe cannot be renamed over.
    if (existing && (!existing.isFile() || /^\/dev\/(?!shm\/)/.test(path))) {
      fs.appendFileSync(path, contents);
      return;
    }
    const target = existing ? fs.realpathSync(path) : path;
    const draft = `${target}.${randomUUID()}.tmp`;
    try {
      withFile(draft, "wx", (descriptor) => {
        if (existing) fs.fchmodSync(descriptor, existing.mode);
        writeAll(descriptor, contents);
        fs.fsyncSync(descriptor);
      });
      fs.renameSync(draft, target);
    } finally {
      fs.rmSync(draft, { force: true });
    }
  },

  write(channel: number, bytes: Uint8Array): void {
    if (channel !== TERMINAL) {
      writeAll(channel, bytes);
      return;
    }
    withFile(
      process.platform === "win32" ? "\\\\.\\CON" : "/dev/tty",
      fs.constants.O_WRONLY,
      (descriptor) => {
        writeAll(descriptor, bytes);
      },
    );
  },

  isTerminal: (channel: number): boolean => isatty(channel),

  variable: (name: string): string | undefined => process.env[name],
};
