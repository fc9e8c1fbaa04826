//! Runs the user's own kustomize and Helm, to turn a folder into manifests.

use std::path::Path;
use std::process::Command;

use crate::problem::Result;
use crate::system::programs::output_of;

/// The file that makes a folder a kustomization.
pub fn kustomization_in(folder: &Path) -> Option<std::path::PathBuf> {
    crate::input::kustomization::FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// `runs_functions` lets it start the programs that the kustomization names.
pub fn kustomize_build(folder: &Path, runs_functions: bool) -> Result<Vec<u8>> {
    let mut kustomize = Command::new("kustomize");
    kustomize.args(["build", "--enable-helm"]);
    kustomize.args(["--enable-alpha-plugins", "--enable-exec"].iter().filter(|_| runs_functions));
    output_of(kustomize.arg(Path::new(".").join(folder)))
}
