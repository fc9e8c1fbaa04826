//! Files, streams and other programs.
//!
//! The commands are written against [`System`], which the native binary and Node each provide.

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
    /// The controlling terminal, which is there even when the three others are pipes.
    Terminal = 3,
}

/// Other runs wait until this is dropped.
pub type FileLock = Box<dyn std::any::Any>;

pub trait System {
    /// Stops reading once there is more than [`crate::yaml::MAX_BYTES`]. `None` is stdin.
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>>;
    /// A folder's entries, those that are folders or links to one with a trailing `/`. `None` if the path is no folder.
    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>>;
    /// With every symlink resolved. The path must exist.
    fn real_path(&self, path: &str) -> io::Result<String>;
    /// Waits until no other run is about to write this file.
    fn lock_file(&self, path: &str) -> io::Result<FileLock>;
    /// Writes to where another process's stderr goes.
    fn write_to_stderr_of(&self, process: u32, bytes: &[u8]) -> io::Result<()>;
    /// Atomically.
    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()>;
    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()>;
    fn is_terminal(&self, channel: Channel) -> bool;
    fn variable(&self, name: &str) -> Option<String>;
}

/// One of a system's channels, for whatever takes an [`io::Write`].
pub struct Writer<'s>(pub &'s dyn System, pub Channel);

impl io::Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(self.1, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
