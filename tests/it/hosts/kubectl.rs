//! YAML is read, and written, as kubectl reads it.

use serde_json::{Value, json};

use crate::support::*;

fn read_by_kubectl(yaml: &str) -> Value {
    let run = Run::of(
        &mut Folder::new().command("kubectl annotate --local -f - seen=yes --output json"),
        yaml.as_bytes(),
    );
    serde_json::from_str(&run.exits(0).stdout).unwrap()
}

const SCALARS: &str = "y Y yes YES yEs n No on ON oN off true True tRue null Null nULL ~ 0 -0 +1 1_000 _1 1_ 010 08 0o17 0x1f 0X1F 0x_1 0b11 -0b11 \
    1.0 1. .5 -.5 +.5 . 1e3 1E3 1e 1e+3 1.5e-3 1_0.5 1.2.3 1:20 190:20:30 2024-01-01 2024-01-01T10:00:00Z 18446744073709551615 \
    18446744073709551616 = - -- inf nan e3 v1 0.1.0 1e999";

#[test]
#[ignore = "needs kubectl"]
fn scalars_duplicates_and_merges_mean_the_same() {
    let scalars = SCALARS.split_whitespace().map(|scalar| format!("[{scalar}]"));
    let structures = [
        "{a: 1, a: 2}",
        "{a: own, <<: {a: merged}}",
        "{<<: {a: merged}, a: own}",
        "{<<: [{a: first}, {a: second, b: b}]}",
        "{<<: {a: first}, <<: {a: second}}",
        "{!!merge <<: {a: b}}",
        "{'<<': {a: b}}",
        "{yes: a, 010: b, 1.50: c, 2.0: d}",
        "[!!str 1, !!int '1', \"it\\'s\", 'a''b', \"\\x41\\u00e9\"]",
    ];
    let values: String =
        scalars.chain(structures.map(String::from)).map(|value| format!("\n  - {value}")).collect();
    let yaml =
        format!("apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: a}}\nspec:\n  selector:{values}\n");
    // An invalid selector's finding carries the value as it was read.
    let report: Value =
        serde_json::from_str(&Folder::new().guard("--format json", &yaml).exits(1).stderr).unwrap();
    let (ours, theirs) =
        (&report["results"][0]["field"]["currentValue"], &read_by_kubectl(&yaml)["spec"]["selector"]);
    for (index, written) in values.split("\n  - ").skip(1).enumerate() {
        let as_number = |value: &Value| value[index][0].as_f64();
        assert!(
            ours[index] == theirs[index]
                || (as_number(ours).is_some() && as_number(ours) == as_number(theirs)),
            "{written}: {} and {}",
            ours[index],
            theirs[index]
        );
    }
}

#[test]
#[ignore = "needs kubectl"]
fn restored_lookalikes_stay_strings() {
    let is_label = |text: &&str| {
        text.starts_with(char::is_alphanumeric)
            && text.ends_with(char::is_alphanumeric)
            && !text.contains([':', '+'])
    };
    let running: Value = SCALARS.split_whitespace().filter(is_label).map(|text| (text, text)).collect();
    let folder = Folder::new().with(
        "old.json",
        deployment("web", "", "").with("/spec/selector/matchLabels", running.clone()).to_string(),
    );
    let output =
        folder.guard("--baseline old.json", stream(&[deployment("web", "app=web", "")])).exits(0).stdout;
    assert_eq!(read_by_kubectl(&output)["spec"]["selector"], json!({"matchLabels": running}));
}
