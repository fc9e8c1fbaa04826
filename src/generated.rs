//! A test helper that checks that generated files in the repository, such as the config's JSON schema, are up to
//! date.

/// Fails unless the file at `path`, relative to the crate's root, has the `expected` contents. If the environment has
/// `UPDATE_GENERATED=1`, the file is rewritten first.
pub fn assert_current(path: &str, expected: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let committed = std::fs::read_to_string(&path).unwrap_or_default().replace("\r\n", "\n");
    assert!(committed == expected, "{} is stale: run `UPDATE_GENERATED=1 cargo test --lib`", path.display());
}
