//! Helm is run twice, and stdin or a pipe, as in `-f <(sops -d values.yaml)`, can be read only once.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::Context;

/// The command line with a file in `folder` in place of each of those.
pub fn copied_to(folder: &Path, arguments: &[String]) -> anyhow::Result<Vec<String>> {
    let mut copies = 0;
    let mut copied = |path: &str| {
        let is_a_pipe = fs::metadata(path).is_ok_and(|file| !file.is_file() && !file.is_dir());
        if path != "-" && path != "/dev/stdin" && !is_a_pipe {
            return anyhow::Ok(path.to_owned());
        }
        copies += 1;
        let copy = folder.join(format!("values-{copies}"));
        let mut source: Box<dyn io::Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        io::copy(&mut source, &mut File::create(&copy)?).with_context(|| format!("cannot read {path}"))?;
        Ok(copy.display().to_string())
    };
    let mut result = Vec::<String>::new();
    for word in arguments {
        let previous = result.last().map_or("", String::as_str);
        let attached = ["--values=", "--set-file=", "-f=", "-f"]
            .into_iter()
            .find(|option| word.starts_with(option) && word != "-f");
        let option = attached.unwrap_or(previous);
        if !matches!(option.trim_end_matches('='), "-f" | "--values" | "--set-file") {
            result.push(word.clone());
            continue;
        }
        let (has_keys, prefix) = (option.starts_with("--set-file"), attached.unwrap_or_default());
        let mut items = Vec::new();
        for item in word[prefix.len()..].split(',') {
            let (key, path) = item.split_at(item.find('=').filter(|_| has_keys).map_or(0, |at| at + 1));
            items.push(format!("{key}{}", copied(path)?));
        }
        result.push(format!("{prefix}{}", items.join(",")));
    }
    Ok(result)
}
