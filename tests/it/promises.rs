//! The four promises, over generated upgrades written in generated styles. The seed is fixed;
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::*;

type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
struct Release {
    workloads: Vec<(Labels, Labels)>,
    /// The kind, the workload whose labels it picks from, and which of them.
    consumers: Vec<(u8, usize, u8)>,
}

fn some_labels(count: std::ops::Range<usize>) -> impl Strategy<Value = Labels> {
    let key = prop::sample::select(&["app", "tier", "example.com/team", "on"][..]).prop_map(String::from);
    let value = prop::sample::select(&["a", "b", "c", "no", "1.0"][..]).prop_map(String::from);
    prop::collection::btree_map(key, value, count)
}

/// The second release changes some of the first's workloads, and may add one.
fn upgrades() -> impl Strategy<Value = (Release, Release)> {
    let workload = || (some_labels(1..3), some_labels(0..3));
    let consumers = prop::collection::vec((0..5_u8, 0..4_usize, 1..16_u8), 0..5);
    let changes = prop::collection::vec((workload(), prop::option::of(workload())), 1..4);
    (changes, prop::option::of(workload()), consumers).prop_map(|(changes, added, consumers)| {
        let old = changes.iter().map(|(old, _)| old.clone()).collect();
        let new = changes.into_iter().map(|(old, new)| new.unwrap_or(old)).chain(added).collect();
        (Release { workloads: old, consumers: consumers.clone() }, Release { workloads: new, consumers })
    })
}

impl Release {
    fn objects(&self) -> Vec<Value> {
        let pods = |index: usize| {
            self.workloads[index]
                .1
                .clone()
                .into_iter()
                .chain(self.workloads[index].0.clone())
                .collect::<Labels>()
        };
        let workload = |index: usize| {
            deployment(&format!("w{index}"), "", "")
                .with("/spec/selector/matchLabels", json!(self.workloads[index].0))
                .with("/spec/template/metadata/labels", json!(pods(index)))
        };
        let mut objects: Vec<_> = (0..self.workloads.len()).map(workload).collect();
        for (index, (kind, target, mask)) in
            self.consumers.iter().enumerate().filter(|(_, consumer)| consumer.1 < self.workloads.len())
        {
            let picked: Labels = pods(*target)
                .into_iter()
                .enumerate()
                .filter(|(position, _)| mask >> position & 1 == 1)
                .map(|(_, pair)| pair)
                .collect();
            let terms = |operator| json!({"matchExpressions": picked.iter().map(|(key, value)| json!({"key": key, "operator": operator, "values": [value]})).collect::<Value>()});
            let name = format!("c{index}");
            match kind {
                _ if picked.is_empty() => {}
                0 => objects.push(service(&name, "").with("/spec/selector", json!(picked))),
                1 => objects.push(budget(&name, json!({"matchLabels": picked}))),
                2 => objects.push(budget(&name, terms("In"))),
                3 => objects.push(budget(&name, terms("NotIn"))),
                _ => {
                    objects[*target]["spec"]["template"]["spec"]["topologySpreadConstraints"] =
                        json!([{"labelSelector": {"matchLabels": picked}}])
                }
            }
        }
        objects
    }
}

/// Block style, with the choices that people and tools make. Each line that a repair has no cause to touch is marked.
fn write_block(value: &Value, indent: usize, style: u8, is_editable: bool, out: &mut String) {
    let quote = |text: &str| if style & 1 == 0 { format!("'{text}'") } else { format!("\"{text}\"") };
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (if key == "on" { quote(key) } else { key.clone() } + ":", value))
            .collect(),
        list => list.as_array().unwrap().iter().map(|item| ("-".to_owned(), item)).collect(),
    };
    for (head, child) in entries {
        let is_editable = is_editable || ["selector:", "labels:", "labelSelector:"].contains(&head.as_str());
        let mark = if is_editable { "" } else { " # keep" };
        let text = match child {
            Value::String(text) if text.len() > 1 || style & 2 == 0 => quote(text),
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            nested if is_editable && style & 4 != 0 => nested.to_string().replace("\":", "\": "),
            nested => {
                *out += &format!("{:indent$}{head}{mark}\n", "");
                let step = if nested.is_array() && head != "-" && style & 8 != 0 {
                    0
                } else {
                    2 + usize::from(style & 16 != 0) * 2
                };
                write_block(nested, indent + step, style, is_editable, out);
                continue;
            }
        };
        *out += &format!("{:indent$}{head} {text}{mark}\n", "");
    }
}

fn write(objects: &[Value], style: u8) -> String {
    let mut text = String::new();
    for object in objects {
        let mut document = "---\n".to_owned();
        let shares_labels = object["kind"] == "Deployment"
            && object["spec"]["selector"]["matchLabels"] == object["spec"]["template"]["metadata"]["labels"];
        if style >= 224 {
            document += &format!("{object:#}\n");
        } else if shares_labels && style & 36 == 32 {
            write_block(
                &object.clone().with("/spec/template/metadata/labels", "ALIAS"),
                0,
                style,
                false,
                &mut document,
            );
            document = document
                .replacen("matchLabels:", "matchLabels: &labels", 1)
                .replace("'ALIAS'", "*labels")
                .replace("\"ALIAS\"", "*labels");
        } else {
            write_block(object, 0, style, false, &mut document);
        }
        text += &document;
    }
    if style & 64 == 0 { text } else { text.replace('\n', "\r\n") }
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let pairs = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |term: &Value| {
        term["values"].as_array().unwrap().contains(&labels[term["key"].as_str().unwrap()])
            == (term["operator"] == "In")
    };
    pairs.into_iter().all(|(key, value)| labels[key] == *value)
        && selector["matchExpressions"].as_array().into_iter().flatten().all(holds)
}

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

fn consumers(objects: &[Value]) -> BTreeMap<String, Value> {
    let selector = |object: &Value| match object["kind"].as_str().unwrap() {
        "Service" => json!({"matchLabels": object["spec"]["selector"]}),
        "Deployment" => {
            object["spec"]["template"]["spec"]["topologySpreadConstraints"][0]["labelSelector"].clone()
        }
        _ => object["spec"]["selector"].clone(),
    };
    objects
        .iter()
        .map(|object| (name(object), selector(object)))
        .filter(|(_, selector)| !selector.is_null())
        .collect()
}

fn targets(selector: &Value, objects: &[Value]) -> BTreeSet<String> {
    objects
        .iter()
        .filter(|object| {
            object["kind"] == "Deployment"
                && selects(selector, &object["spec"]["template"]["metadata"]["labels"])
        })
        .map(name)
        .collect()
}

/// Returns how the upgrade came out.
fn hold_to_the_promises(old: &[Value], new: &[Value], style: u8) -> &'static str {
    let repair = |render: &str, baseline: &str| selector_guard::repair(render, Some(baseline), None).unwrap();
    let (running, render) = (write(old, style.rotate_left(3)), write(new, style));
    let outcome = repair(&render, &running);
    let Some(output) = outcome.output else {
        assert!(outcome.findings.iter().any(|finding| finding.rule() == "consumer-conflict"));
        return "refused";
    };
    let out = objects(&output);
    assert_eq!(out.iter().map(name).collect::<Vec<_>>(), new.iter().map(name).collect::<Vec<_>>());

    let mut repaired = BTreeSet::new();
    for (index, workload) in old.iter().enumerate().filter(|(_, object)| object["kind"] == "Deployment") {
        assert_eq!(out[index]["spec"]["selector"], workload["spec"]["selector"], "1: the server accepts it");
        assert!(selects(
            &workload["spec"]["selector"],
            &out[index]["spec"]["template"]["metadata"]["labels"]
        ));
        repaired
            .extend((new[index]["spec"]["selector"] != workload["spec"]["selector"]).then(|| name(workload)));
    }

    let retried = objects(&repair(&render, &output).output.expect("a retry is not refused"));
    for (consumer, rendered) in
        consumers(new).iter().filter(|(_, rendered)| !targets(rendered, new).is_empty())
    {
        let (first, second) = (&consumers(&out)[consumer], &consumers(&retried)[consumer]);
        assert_eq!(targets(first, &out), targets(rendered, new), "2: {consumer} selects the same workloads");
        let is_gap = |finding: &selector_guard::Finding| {
            finding.rule() == "traffic-gap" && finding.message().contains(&format!(" {consumer}:"))
        };
        let owed = &targets(rendered, new) & &repaired;
        assert!(
            owed.is_subset(&targets(first, old)) || outcome.findings.iter().any(is_gap),
            "2: {consumer} keeps the running pods, or says so"
        );
        assert!(
            (&targets(first, old) & &targets(first, &out)).is_subset(&targets(second, old)),
            "2: {consumer} keeps them on a retry"
        );
    }

    let marked = |text: &str| {
        text.split('\n').filter(|line| line.contains("# keep")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(marked(&output), marked(&render), "3: other lines stay");
    assert_eq!(
        output.matches('\r').count(),
        if style & 64 == 0 { 0 } else { output.matches('\n').count() },
        "3: line ends stay"
    );
    assert!(!repaired.is_empty() || output == render, "3: no repair, no change");

    assert_eq!(repair(&output, &running).output.as_ref(), Some(&output), "4: a second run changes nothing");
    let templates = |objects: &[Value]| {
        objects.iter().map(|object| object["spec"]["template"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(templates(&retried), templates(&out), "4: a retry restarts no pod");
    if repaired.is_empty() { "unchanged" } else { "repaired" }
}

#[test]
fn the_four_promises_hold() {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_RNG_SEED").is_none() {
        (config.rng_seed, config.cases) = (RngSeed::Fixed(1), 1500);
    }
    let outcomes = std::cell::RefCell::new(BTreeSet::new());
    let verdict = TestRunner::new(config).run(&(upgrades(), any::<u8>()), |((old, new), style)| {
        outcomes.borrow_mut().insert(hold_to_the_promises(&old.objects(), &new.objects(), style));
        Ok(())
    });
    verdict.unwrap();
    assert_eq!(Vec::from_iter(outcomes.into_inner()), ["refused", "repaired", "unchanged"]);
}
