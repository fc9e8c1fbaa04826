//! Keeps two runs from writing one file at the same time.
//!
//! The file itself is replaced by a rename, which would leave a lock on it behind on the old inode. So the
//! lock is on a hidden file beside it. The operating system lets go of it when a run is killed.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::path::PathBuf;

use same_file::Handle;

pub struct LockedSidecar {
    path: PathBuf,
    _locked: Handle,
}

impl LockedSidecar {
    fn path_beside(file: &Path) -> PathBuf {
        file.with_file_name(format!(".{}.in-use", file.file_name().unwrap_or_default().to_string_lossy()))
    }

    /// Whether a run has held this lock, and was killed.
    #[cfg(feature = "cluster")]
    pub fn was_left_behind(file: &Path) -> bool {
        Self::path_beside(file).exists() && Self::beside(file, false).is_ok_and(|lock| lock.is_some())
    }

    /// Without `waits`, `None` if another run has it.
    pub fn beside(file: &Path, waits: bool) -> io::Result<Option<Self>> {
        let path = Self::path_beside(file);
        loop {
            let sidecar = File::options().create(true).append(true).open(&path)?;
            match sidecar.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) if waits => sidecar.lock()?,
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            // The run before removes the file as it ends, and a lock on a removed file keeps nobody out.
            let locked = Handle::from_file(sidecar)?;
            if Handle::from_path(&path).is_ok_and(|present| present == locked) {
                return Ok(Some(Self { path, _locked: locked }));
            }
        }
    }
}

impl Drop for LockedSidecar {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
