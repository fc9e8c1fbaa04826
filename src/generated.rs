//! Holds the committed files that are generated from the source to that source.

/// With `UPDATE_GENERATED=1`, rewrites the file first.
pub fn assert_current(path: &str, expected: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let committed = std::fs::read_to_string(&path).unwrap_or_default().replace("\r\n", "\n");
    assert!(committed == expected, "{} is stale: run `UPDATE_GENERATED=1 cargo test --lib`", path.display());
}
