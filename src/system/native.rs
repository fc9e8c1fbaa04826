//! Implements [`System`] for the native binary, with the operating system's own files and streams.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::Path;

use super::file_lock::LockedSidecar;
use super::{Channel, FileLock, System};
use crate::yaml::MAX_BYTES;

pub const TERMINAL_DEVICE: &str = if cfg!(windows) { "CON" } else { "/dev/tty" };

pub struct Native;

impl System for Native {
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let limit = MAX_BYTES as u64 + 1;
        match path {
            Some(path) => File::open(path)?.take(limit).read_to_end(&mut bytes)?,
            None => io::stdin().lock().take(limit).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }

    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>> {
        let name = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok(entry.file_name().to_string_lossy().into_owned()
                + if entry.path().is_dir() { "/" } else { "" })
        };
        if !fs::metadata(path)?.is_dir() {
            return Ok(None);
        }
        let names: io::Result<Vec<_>> = fs::read_dir(path)?.map(name).collect();
        Ok(Some(names?))
    }

    fn real_path(&self, path: &str) -> io::Result<String> {
        Ok(fs::canonicalize(path)?.to_string_lossy().into_owned())
    }

    fn lock_file(&self, path: &str) -> io::Result<FileLock> {
        // Locking the file's folder leaves nothing behind if this process is killed. Windows and NFS cannot lock a
        // folder, so there a hidden file beside the file is locked instead.
        let folder = std::path::absolute(path)?.parent().map(File::open).and_then(Result::ok);
        match folder.filter(|folder| folder.lock().is_ok()) {
            Some(folder) => Ok(Box::new(folder)),
            None => Ok(Box::new(LockedSidecar::beside(Path::new(path), true)?)),
        }
    }

    fn write_to_stderr_of(&self, process: u32, bytes: &[u8]) -> io::Result<()> {
        let path = format!("/proc/{process}/fd/2");
        // A pipe can be opened again through `/proc`, but a socket cannot. A regular file that is opened again has
        // its own position, so the other process would overwrite these bytes. For anything but a pipe, this
        // therefore tries to duplicate the other process's own descriptor.
        #[cfg(all(target_os = "linux", feature = "cluster"))]
        if !std::os::unix::fs::FileTypeExt::is_fifo(&fs::metadata(&path)?.file_type())
            && let Some(mut stderr) = stderr_of(process)
        {
            return stderr.write_all(bytes);
        }
        File::options().append(true).open(path)?.write_all(bytes)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()> {
        replace(Path::new(path), contents, 0o666)
    }

    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        let send = |sink: &mut dyn Write| sink.write_all(bytes).and_then(|()| sink.flush());
        match channel {
            _ if bytes.is_empty() => Ok(()),
            // On Windows this turns colour codes into what the console understands.
            Channel::Stdout if self.is_terminal(channel) => {
                send(&mut anstream::AutoStream::always(io::stdout().lock()))
            }
            Channel::Stdout => send(&mut io::stdout().lock()),
            Channel::Stderr => send(&mut anstream::AutoStream::always(io::stderr().lock())),
            Channel::Stdin | Channel::Terminal => {
                send(&mut File::options().write(true).open(TERMINAL_DEVICE)?)
            }
        }
    }

    fn is_terminal(&self, channel: Channel) -> bool {
        match channel {
            Channel::Stdin => io::stdin().is_terminal(),
            Channel::Stdout => io::stdout().is_terminal(),
            Channel::Stderr => io::stderr().is_terminal(),
            Channel::Terminal => true,
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }
}

/// Duplicates another process's stderr descriptor. Returns `None` if the kernel does not allow that.
#[cfg(all(target_os = "linux", feature = "cluster"))]
fn stderr_of(process: u32) -> Option<File> {
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
    let process = pidfd_open(Pid::from_raw(process.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
    Some(pidfd_getfd(process, 2, PidfdGetfdFlags::empty()).ok()?.into())
}

/// Creates or replaces a file atomically, by renaming a temporary file over it. An existing file keeps its
/// permissions. A new file gets `mode`, less the umask.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // A device or a pipe cannot be replaced by a rename, so it is written to directly.
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file())
        || path.starts_with("/dev") && !path.starts_with("/dev/shm")
    {
        return File::options().append(true).open(path)?.write_all(contents);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    #[cfg(not(unix))]
    let _ = mode;
    let mut draft = builder
        .tempfile_in(target.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")))?;
    if let Some(metadata) = existing {
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    draft.persist(target).map(drop).map_err(|failure| failure.error)
}

/// Asks "Go ahead?" and returns whether the user said yes. Returns false if stdout is not a terminal. The answer is
/// read from the terminal itself, because stdin may have carried the render.
pub fn is_confirmed(system: &dyn System) -> bool {
    let mut answer = String::new();
    system.is_terminal(Channel::Stdout)
        && system.write(Channel::Stdout, b"Go ahead? [y/N] ").is_ok()
        && File::open(TERMINAL_DEVICE)
            .and_then(|terminal| BufReader::new(terminal).read_line(&mut answer))
            .is_ok()
        && matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")
}
