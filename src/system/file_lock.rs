//! Keeps two selector-guard processes from writing the same file at the same time.
//!
//! A file is written by renaming a new file over it, so a lock on the file itself would stay behind on the old
//! inode. The lock is therefore on a hidden file beside it, such as `.selectors.lock.yaml.in-use`. The operating
//! system releases the lock if the process is killed.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::path::PathBuf;

use same_file::Handle;

/// A held lock on the hidden file. Dropping it removes the hidden file and releases the lock.
pub struct LockedSidecar {
    path: PathBuf,
    _locked: Handle,
}

impl LockedSidecar {
    fn path_beside(file: &Path) -> PathBuf {
        file.with_file_name(format!(".{}.in-use", file.file_name().unwrap_or_default().to_string_lossy()))
    }

    /// Whether a process was killed while it held the lock for `file`. For `plan.yaml`, the lock is taken on the
    /// hidden file `.plan.yaml.in-use`, which a process removes when it finishes. If that file exists and no process
    /// has it locked, then its owner was killed. In that case this function also removes the hidden file.
    #[cfg(feature = "cluster")]
    pub fn was_left_behind(file: &Path) -> bool {
        Self::path_beside(file).exists() && Self::beside(file, false).is_ok_and(|lock| lock.is_some())
    }

    /// Takes the lock for `file`. If another process holds the lock, this waits if `waits` is true, and otherwise
    /// returns `None`.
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
            // The previous holder removes the hidden file when it finishes, and a lock on a removed file keeps
            // nobody out. So check that the locked file is still the one at this path, and otherwise try again.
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
