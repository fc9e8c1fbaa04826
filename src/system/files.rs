//! Reads and writes the files and folders that are named on the command line or in the config, and turns I/O errors
//! into messages for the user.

use std::io;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::{Channel, FileLock, System};
use crate::baseline::Snapshot;
use crate::input::{Stream, diagnosis, kustomization};
use crate::model::Kinds;
use crate::problem::{Error, Result};
use crate::yaml::Source;

/// Reads and decodes a file. The path `-` means stdin.
pub fn read(system: &dyn System, path: &str) -> Result<Arc<Source>> {
    let is_stdin = path == "-";
    if is_stdin && system.is_terminal(Channel::Stdin) {
        return Err(Error::new("there is no input: stdin is a terminal")
            .with_help("pipe a render in, as from `kustomize build` or `helm template`"));
    }
    let name = if is_stdin { "stdin" } else { path };
    let bytes = system.read((!is_stdin).then_some(path)).map_err(|error| cannot("read", name, &error))?;
    Ok(Source::decode(name, bytes)?)
}

/// Reads a file that need not exist yet, such as an output file. Returns `None` if it is missing or empty.
pub fn read_if_present(system: &dyn System, path: &str) -> Result<Option<Arc<Source>>> {
    match system.read(Some(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot("read", path, &error)),
        Ok(bytes) => Ok((!bytes.is_empty()).then(|| Source::decode(path, bytes)).transpose()?),
    }
}

pub fn write(system: &dyn System, path: &str, contents: &[u8]) -> Result<()> {
    system.replace(path, contents).map_err(|error| cannot("write", path, &error))
}

pub fn is_stdout(path: &str) -> bool {
    matches!(path, "-" | "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1")
}

/// Waits until no other selector-guard process is writing this file, and locks it until the result is dropped.
pub fn lock_file(system: &dyn System, path: &str) -> Result<FileLock> {
    system.lock_file(&identity(system, path)).map_err(|error| cannot("write", path, &error))
}

/// Returns a canonical path, which is equal for two paths that lead to the same file. If the file does not exist
/// yet, only its folder is resolved.
pub fn identity(system: &dyn System, path: &str) -> String {
    let beside_parent = || {
        let (parent, name) = (Path::new(".").join(Path::new(path).parent()?), Path::new(path).file_name()?);
        Some(
            Path::new(&system.real_path(&parent.to_string_lossy()).ok()?)
                .join(name)
                .to_string_lossy()
                .into_owned(),
        )
    };
    system.real_path(path).ok().or_else(beside_parent).unwrap_or_else(|| path.to_owned())
}

/// Builds an error such as "cannot read web.yaml: no such file or folder".
pub fn cannot(verb: &str, path: &str, error: &io::Error) -> Error {
    // The most common error gets a fixed wording, so that the native build and the Node build print the same
    // message.
    let cause = match error.kind() {
        ErrorKind::NotFound => "no such file or folder".to_owned(),
        _ => error.to_string(),
    };
    Error::new(format!("cannot {verb} {path}: {cause}"))
}

/// Collects the manifest files in a folder and below, in order, following symlinks.
struct FolderWalk<'w> {
    system: &'w dyn System,
    /// The real paths of the current folder and of the folders above it. Meeting one again means a symlink loop.
    open: Vec<String>,
    /// The real paths visited so far, so that a file or folder that two symlinks lead to is read once.
    met: IndexSet<String>,
    files: Vec<String>,
}

impl FolderWalk<'_> {
    fn visit(&mut self, folder: &str, mut names: Vec<String>) -> Result<()> {
        let real = identity(self.system, folder);
        if self.open.contains(&real) {
            return Err(Error::new(format!("{folder} is a link to a folder that it lies in"))
                .with_help("remove the link, or name the files"));
        }
        if !self.met.insert(real.clone()) {
            return Ok(());
        }
        self.open.push(real);
        names.sort();
        for name in names.iter().filter(|name| !name.starts_with('.')) {
            let path = format!("{}/{}", folder.trim_end_matches('/'), name.trim_end_matches('/'));
            let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
            if name.ends_with('/') {
                self.visit(&path, list(self.system, &path)?.unwrap_or_default())?;
            } else if matches!(extension.as_deref(), Some("yaml" | "yml" | "json"))
                && self.met.insert(identity(self.system, &path))
            {
                self.files.push(path);
            }
        }
        self.open.pop();
        Ok(())
    }
}

fn list(system: &dyn System, path: &str) -> Result<Option<Vec<String>>> {
    if path == "-" { Ok(None) } else { system.list(path).map_err(|error| cannot("read", path, &error)) }
}

/// Reads the manifests in these files and folders, as one stream for each file. With no paths, it reads stdin.
pub fn streams(system: &dyn System, paths: &[String], kinds: &Kinds) -> Result<Vec<Stream>> {
    let paths = if paths.is_empty() { &["-".to_owned()] } else { paths };
    let mut streams = Vec::new();
    for path in paths {
        let Some(names) = list(system, path)? else {
            streams.push(Stream::read(read(system, path)?, kinds)?);
            continue;
        };
        let mut walk = FolderWalk { system, open: Vec::new(), met: IndexSet::new(), files: Vec::new() };
        walk.visit(path, names)?;
        if walk.files.is_empty() {
            return Err(Error::new(format!(
                "the folder {path} is empty: it has no .yaml, .yml or .json file"
            )));
        }
        for file in walk.files {
            let mut stream = Stream::read(read(system, &file)?, kinds)?;
            diagnosis::refuse_unbuilt_kustomization(&stream)?;
            stream.is_from_folder = true;
            streams.push(stream);
        }
    }
    Ok(streams)
}

/// Reads the baseline in the file or folder at `path`.
///
/// `output` is a file that the command is about to write, such as the lock file. A config often names that same
/// file as a baseline although it may not exist yet, so it is skipped. Returns `None` if no other file is left.
pub fn baseline(
    system: &dyn System,
    path: &str,
    output: Option<&str>,
    kinds: &Kinds,
) -> Result<Option<Snapshot>> {
    let output = output.map(|output| identity(system, output));
    let is_output = |path: &str| output.as_ref().is_some_and(|output| *output == identity(system, path));
    if is_output(path) {
        return Ok(None);
    }
    let mut streams = streams(system, &[path.to_owned()], kinds)?;
    streams.retain(|stream| !is_output(&stream.source.name));
    if streams.is_empty() {
        return Ok(None);
    }
    if streams.iter().all(|stream| stream.source.is_empty()) {
        let error =
            Error::new(format!("the baseline {path} is empty; perhaps the command that wrote it failed"));
        return Err(error.with_help("for a first install, leave the baseline out or put a comment in it"));
    }
    Snapshot::of_files(path, &streams, kinds).map(Some)
}

impl kustomization::Files for &dyn System {
    fn read(&self, path: &str) -> Result<Arc<Source>> {
        read(*self, path)
    }

    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>> {
        System::list(*self, path)
    }

    fn real_path(&self, path: &str) -> io::Result<String> {
        System::real_path(*self, path)
    }
}
