//! Access to the operating system: files, standard streams, signals and other programs.
//!
//! The commands do their I/O through the [`System`] trait, so that they run both in the native binary and as
//! WebAssembly under Node.

#[cfg(not(target_family = "wasm"))]
pub mod file_lock;
pub mod files;
pub mod helm_process;
#[cfg(feature = "cluster")]
pub mod memo;
#[cfg(not(target_family = "wasm"))]
pub mod native;
#[cfg(feature = "cluster")]
pub mod parallel;
#[cfg(feature = "cluster")]
pub mod programs;
#[cfg(feature = "cluster")]
pub mod signals;

use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Stdin = 0,
    Stdout = 1,
    Stderr = 2,
    /// The controlling terminal (`/dev/tty`), which can be reached even when the other three channels are pipes.
    Terminal = 3,
}

/// A held lock on a file. Other selector-guard processes that want the file wait until this is dropped.
pub type FileLock = Box<dyn std::any::Any>;

pub trait System {
    /// Reads a file, or stdin if `path` is `None`. Stops once it has read more than [`crate::yaml::MAX_BYTES`].
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>>;
    /// Returns the names in a folder, or `None` if the path is not a folder. The name of a subfolder, or of a
    /// symlink to a folder, ends in `/`.
    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>>;
    /// Returns the absolute path with every symlink resolved. The path must exist.
    fn real_path(&self, path: &str) -> io::Result<String>;
    /// Waits until no other selector-guard process holds the lock for this file, and takes the lock.
    fn lock_file(&self, path: &str) -> io::Result<FileLock>;
    /// Writes to another process's stderr. A post-renderer uses this to reach the user when Helm hides its own
    /// stderr.
    fn write_to_stderr_of(&self, process: u32, bytes: &[u8]) -> io::Result<()>;
    /// Creates or replaces a file atomically, so that a reader never sees a half-written file.
    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()>;
    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()>;
    fn is_terminal(&self, channel: Channel) -> bool;
    /// Returns the value of an environment variable.
    fn variable(&self, name: &str) -> Option<String>;
}

/// Adapts one channel of a [`System`] to [`io::Write`].
pub struct Writer<'s>(pub &'s dyn System, pub Channel);

impl io::Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(self.1, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
