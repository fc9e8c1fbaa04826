//! Helm is run more than once, and stdin or a pipe, as in `-f <(sops -d values.yaml)`, can be read only once.
//!
//! Such values are often decrypted secrets. So the copy is a file with no name, which Helm inherits as `/dev/fd/N`.
//! However this program ends, nothing is left on disk.

use std::fs::{self, File};
use std::io::{self, Seek};

use anyhow::Context;

use super::HelmCall;
use super::flags::{Flag, Word};

#[cfg(unix)]
type Copy = File;
/// Windows has no `/dev/fd`, so there the copy has a name until it is dropped.
#[cfg(not(unix))]
type Copy = tempfile::NamedTempFile;

#[derive(Default)]
pub struct Copies(Vec<Copy>);

impl Copies {
    /// Puts a copy in place of each such input of the command line.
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

    /// On macOS, whoever opens `/dev/fd/N` shares its position.
    pub fn rewind(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|mut copy| copy.rewind())
    }
}

#[cfg(unix)]
fn inheritable_file() -> io::Result<(Copy, String)> {
    let file = tempfile::tempfile()?;
    rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?;
    let name = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
    Ok((file, name))
}

#[cfg(not(unix))]
fn inheritable_file() -> io::Result<(Copy, String)> {
    let file = tempfile::NamedTempFile::new()?;
    let name = file.path().display().to_string();
    Ok((file, name))
}
