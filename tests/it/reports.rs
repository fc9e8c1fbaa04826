//! The formats of findings, in which a user's text must stay text.

use serde_json::Value;

use crate::support::*;

const HOSTILE: &str = "a\"b\n::error::%0A \u{1b}[31m\u{9b} [x](y)";

fn check(format: &str) -> Run {
    let render = |selector| stream(&[deployment(HOSTILE, selector, "")]);
    let folder = Folder::new().with("old.yaml", render("app=old")).with("a, b%.yaml", render("app=new"));
    folder.guard(&format!("check --baseline old.yaml --format {format} 'a, b%.yaml'"), "").exits(1)
}

#[test]
fn text_has_no_line_or_control_code_of_the_users() {
    let text = check("text").stdout;
    assert!(
        !text.contains(['\u{1b}', '\u{9b}']) && !text.lines().any(|line| line.trim_start().starts_with("::")),
        "{text}"
    );
}

#[test]
fn github_has_one_command_for_each_finding() {
    let text = check("github").stdout;
    assert_eq!(text.lines().count(), 2, "{text}");
    assert!(text.starts_with("::error file=a%2C b%25.yaml,line=7,endLine=9,title=selector-changed::Deployment a\"b%0A::error::%250A "), "{text}");
}

#[test]
fn sarif_has_the_true_file_and_line() {
    let log: Value = serde_json::from_str(&check("sarif").stdout).unwrap();
    let result = &log["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(
        (place["artifactLocation"]["uri"].as_str(), place["region"]["startLine"].as_u64()),
        (Some("a%2C%20b%25.yaml"), Some(7))
    );
    let message = result["message"]["text"].as_str().unwrap();
    assert!(message.contains("a\"b\n::error::%0A") && message.contains(r"\[x\](y)"), "{message}");
}

#[test]
fn a_report_is_written_on_success_and_on_failure() {
    let folder = Folder::new();
    for (render, rule) in [(stream(&[]), "no-baseline"), ("kind: Service\na: [".to_owned(), "unusable-input")]
    {
        let run = folder.guard("--report r.json --format json", render);
        assert_eq!(run.stderr, folder.read("r.json"));
        assert_eq!(serde_json::from_str::<Value>(&run.stderr).unwrap()["results"][0]["tags"]["rule"], rule);
    }
}

#[test]
fn a_helm_render_in_a_pipe_leaves_no_file_behind() {
    let folder = Folder::new();
    folder.guard("", "---\n# Source: web/templates/a.yaml\nkind: Role\n").exits(0);
    assert_eq!(folder.path("selector-guard-report.json").exists(), !cfg!(target_os = "linux"));
}
