//! Copies the inputs of a Helm command that can be read only once: stdin, or a pipe as in `-f <(sops -d
//! values.yaml)`. The wrapper runs Helm several times, and every run needs the same input.
//!
//! Such values are often decrypted secrets. So each copy is a file with no name, which Helm inherits as
//! `/dev/fd/N`. Nothing is left on disk, even if selector-guard is killed.

use std::fs::{self, File};
use std::io::{self, Seek};

use anyhow::Context;

use super::HelmCall;
use super::flags::{Flag, Word};

#[cfg(unix)]
type InputCopy = File;
/// Windows has no `/dev/fd`, so there the copy is a named temporary file, which is deleted when it is dropped.
#[cfg(not(unix))]
type InputCopy = tempfile::NamedTempFile;

#[derive(Default)]
pub struct InputCopies(Vec<InputCopy>);

impl InputCopies {
    /// Copies each `--values`, `--set-file` or `--kubeconfig` input that is stdin or a pipe, and changes `call` to
    /// name the copy.
    pub fn make(call: &mut HelmCall) -> anyhow::Result<Self> {
        let mut copies = Self::default();
        for word in &mut call.words {
            let Word::Option(Flag { name, value: Some(value), .. }) = word else { continue };
            if !["values", "set-file", "kubeconfig"].contains(&name.as_str()) {
                continue;
            }
            let mut items = Vec::new();
            for item in value.split(',') {
                // An item of `--set-file` is `key=path`.
                let path_start = if name == "set-file" { item.find('=').map_or(0, |at| at + 1) } else { 0 };
                let (key, path) = item.split_at(path_start);
                items.push(format!(
                    "{key}{}",
                    copies.repeatable(path).with_context(|| format!("cannot read {path}"))?
                ));
            }
            if items.join(",") != *value {
                *word = Word::Option(Flag::new(name, &items.join(",")));
            }
        }
        Ok(copies)
    }

    /// Returns a path that can be read repeatedly: `path` itself for an ordinary file, or else the path of a new
    /// copy.
    fn repeatable(&mut self, path: &str) -> io::Result<String> {
        let is_stdin = path == "-" || path == "/dev/stdin";
        let is_a_pipe = fs::metadata(path).is_ok_and(|file| !file.is_file() && !file.is_dir());
        if !is_stdin && !is_a_pipe {
            return Ok(path.to_owned());
        }
        let (mut copy, name) = inheritable_file()?;
        if is_stdin {
            io::copy(&mut io::stdin(), &mut copy)?
        } else {
            io::copy(&mut File::open(path)?, &mut copy)?
        };
        copy.rewind()?;
        self.0.push(copy);
        Ok(name)
    }

    /// Moves each copy back to its start before a Helm run. On macOS, opening `/dev/fd/N` shares the file position,
    /// so a second run would otherwise read nothing.
    pub fn rewind(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|mut copy| copy.rewind())
    }
}

/// Creates a temporary file that child processes inherit, and returns it with the path by which they can open it.
#[cfg(unix)]
fn inheritable_file() -> io::Result<(InputCopy, String)> {
    let file = tempfile::tempfile()?;
    rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?;
    let name = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
    Ok((file, name))
}

#[cfg(not(unix))]
fn inheritable_file() -> io::Result<(InputCopy, String)> {
    let file = tempfile::NamedTempFile::new()?;
    let name = file.path().display().to_string();
    Ok((file, name))
}
