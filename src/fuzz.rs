//! Properties that must hold for any input. The fuzzers in `fuzz/` call these checks, and so do the regression tests
//! for the inputs that the fuzzers found.

use serde_json::{Value, json};

use crate::output::{Format, Report};
use crate::yaml::{
    Budget, Document, Node, Path, Step, documents, for_each_document, sole_value_among, splice,
};

/// Checks that a stream splits into documents that are in order and do not overlap, and that the shortcuts agree with
/// a full parse. The shortcuts are reading `kind` without the parser, and skipping list items.
pub fn check_split(stream: &str) {
    let mut end = 0;
    let mut outlines = Vec::new();
    for_each_document(stream, 0..stream.len(), &mut |range, lines| {
        outlines.push((sole_value_among(&stream[..range.end], range.start, lines, "kind", "items"), range));
    });
    for (sniffed, range) in outlines {
        assert!(end <= range.start && range.start < range.end);
        end = range.end;
        let Ok(document) = Document::parse(stream, range.clone(), &mut Budget::default(), &|_| true) else {
            continue;
        };
        let items_of_interest = |document: &Document| {
            let items = document.root.get("items").and_then(Node::items).into_iter().flatten();
            let is_of_interest = |item: &Node| item.get("kind").and_then(Node::as_str) == Some("A");
            items.map(|item| is_of_interest(item).then(|| (item.span(), item.value()))).collect::<Vec<_>>()
        };
        let skimmed = Document::parse(stream, range, &mut Budget::default(), &|kind| kind == "A")
            .expect("it parsed whole");
        assert_eq!(items_of_interest(&skimmed), items_of_interest(&document));
        if let (Some(sniffed), Some(parsed)) =
            (sniffed, document.root.get("kind").and_then(|kind| kind.as_str()))
        {
            // An unquoted value can continue on the next line, which the shortcut does not read. The full value then
            // contains whitespace, so it is not a real kind and the difference does not matter.
            assert!(
                parsed == sniffed || parsed.contains([' ', '\n']),
                "sniffed {sniffed:?}, parsed {parsed:?}"
            );
        }
    }
}

/// Edits each document, and checks that the edited text parses to the intended value. `choice[0]` picks the path and
/// `choice[1]` picks the edit. Returns false if `splice` refused any edit.
pub fn check_splice(stream: &str, choice: [u8; 2]) -> bool {
    let mut all_edited = true;
    for range in documents(stream, 0..stream.len()) {
        let parse =
            |is_of_interest| Document::parse(stream, range.clone(), &mut Budget::default(), is_of_interest);
        let (Ok(whole), Ok(skimmed)) = (parse(&|_| true), parse(&|kind| kind == "A")) else { continue };
        // If list items were skipped, edit an item that was parsed. The comparison below then checks that the skipped
        // items are unchanged.
        let (document, part) = if skimmed.has_unread(&|_| true) || choice[1] >= 128 {
            let mut items = skimmed.root.get("items").and_then(Node::items).into_iter().flatten();
            let Some(position) = items.position(|item| item.get("kind").and_then(Node::as_str) == Some("A"))
            else {
                continue;
            };
            (&skimmed, Path::dotted("items").with(Step::Index(position)))
        } else {
            (&whole, Path::default())
        };
        let mut wanted = whole.root.value();
        let mut paths = Vec::new();
        collect_paths(part.get(&wanted), &part, &mut paths);
        let Some(path) = paths.get(usize::from(choice[0]) % paths.len().max(1)) else { continue };
        edit(&mut wanted, path, choice[1]);
        let Ok(edits) = splice(stream, document, &[(part.clone(), part.get(&wanted))]) else {
            all_edited = false;
            continue;
        };
        // Parse the edited document as part of the whole stream, because an adjacent `---` could change its meaning.
        let mut whole = stream.to_owned();
        edits.into_iter().rev().for_each(|(range, text)| whole.replace_range(range, &text));
        let ranges = documents(&whole, 0..whole.len());
        assert_eq!(
            ranges.len(),
            documents(stream, 0..stream.len()).len(),
            "a document was lost or made: {whole:?}"
        );
        let again = ranges.into_iter().find(|other| other.end > range.start).expect("the edited document");
        assert_eq!(
            Document::parse(&whole, again, &mut Budget::default(), &|_| true)
                .expect("valid YAML")
                .root
                .value(),
            wanted
        );
    }
    all_edited
}

/// Checks that the report of a repair has no control characters other than newlines, and that repairing the output a
/// second time changes nothing.
pub fn check_repair(render: &str, baseline: &str) {
    let (output, findings) = match crate::repair(render, Some(baseline), None) {
        Ok(outcome) => (outcome.output, outcome.findings),
        Err(error) => (None, vec![error.into()]),
    };
    let text =
        Report { findings: &findings, is_verbose: true, ..Report::default() }.to_bytes(Format::Text, false);
    let text = String::from_utf8(text).expect("a report is text");
    assert!(!text.chars().any(|character| character.is_control() && character != '\n'), "{text:?}");
    if let Some(output) = output.filter(|output| !output.contains("ResourceList")) {
        assert_eq!(
            crate::repair(&output, Some(baseline), None).expect("its own output").output,
            Some(output)
        );
    }
}

/// Adds the paths of the values inside `value` to `paths`, up to 256 in all.
fn collect_paths(value: &Value, here: &Path, paths: &mut Vec<Path>) {
    let children: Vec<(Step, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (Step::Key(key.into()), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (Step::Index(index), child)).collect()
        }
        _ => return,
    };
    for (step, child) in children {
        if paths.len() < 256 {
            paths.push(here.with(step.clone()));
            collect_paths(child, &here.with(step), paths);
        }
    }
}

/// Makes one of six edits at or beside `path`, chosen by `choice`. Several of the new values need quotes in YAML.
fn edit(root: &mut Value, path: &Path, choice: u8) {
    let mut parent = path.parent().get(root).clone();
    match (choice % 6, &mut parent) {
        (0, Value::Array(items)) => drop(items.remove(0)),
        (0, _) => return path.set(root, Value::Null),
        (1, Value::Array(items)) => items.push(json!({"key": "on", "values": ["1.0"]})),
        (1, Value::Object(map)) => drop(map.insert("yes".into(), "a: #b\n'".into())),
        (2, _) => return path.set(root, "plain".into()),
        (3, _) => return path.set(root, "010".into()),
        (4, _) => return path.set(root, json!({"matchLabels": {"a": "b"}, "list": [{"c": []}]})),
        _ => return path.set(root, json!({})),
    }
    path.parent().set(root, parent);
}

#[cfg(test)]
mod tests {
    use super::*;

    const STYLES: [&str; 9] = [
        "a:\n  b: c # one\n  # two\n  d: 'e'\nf:\n- g: h\n  i: \"j\"\n-   - k\n    - l\nm:\nn: {}\no: []",
        "a: &x\n  b: &y c\n  d: e\nf: *x # c\ng:\n  <<: *x\n  d: *y\nh: {<<: [*x, {z: 1}], b: q}\ni: [*y, *x]\n",
        "{\r\n\t\"a\": {\r\n\t\t\"b\": \"c\",\r\n\t\t\"d\": [1, 2]\r\n\t},\r\n\t\"e\": null\r\n}\r\n",
        "a: {b: c, # one\n    d: e, # two\n    f: [g: h, i,],\n    j: , k}\n",
        "a:\r\n  b: |+\r\n    text\r\n\r\n  c: !!str 1\r\nd: >-\r\n  folded\r\n",
        "--- # c\n  a: 1\n  a: 2\n  ? b\n  : c\n  ? d\n...\n---\ne:\n  f: g\n",
        "a: \"b\"#c\nd: [-f, -]\ne: \"it\\'s\"\n",
        "a:\n  b: old\n  <<: {b: merged, c: d}\n",
        "\u{feff}a: b\nc:\n  é: ü\n",
    ];

    #[test]
    fn skimming_a_list_changes_no_item_of_interest() {
        // Each case says whether any item may be skipped. A string that runs across items, an anchor, a second `kind`
        // or a lone carriage return rules that out.
        for (items, is_skimmed) in [
            ("- kind: B\n  a: |\n    kind: A\n- kind: A\n- kind: B\n", true),
            ("  - a: 1\r\n    kind: B\r\n# c\r\n  - kind: A\r\nrest: 1\r\n", true),
            ("- kind: B\n  a: \"x\n- kind: A\n  b: c\"\n- kind: A\n", false),
            ("- kind: B\n  a: 'it''s\n- kind: A\n  b: c'\n- kind: A\n", false),
            ("- kind: A\n  a: \"x\n- kind: B\n  b: c\n- y\"\n- kind: A\n", false),
            ("- kind: A\n  a: &x 1\n- kind: B\n  a: &x 2\n- kind: A\n  a: *x\n", false),
            ("- kind: B\n  kind: A\n- kind: B\n", false),
            ("- kind: B\n  a:\n    b: c\r- kind: A\n- kind: B\n", false),
            ("- kind: B\n  a:\n    b: c\r  kind: A\n- kind: B\n", false),
        ] {
            let list = format!("items:\n{items}");
            let parsed = Document::parse(&list, 0..list.len(), &mut Budget::default(), &|kind| kind == "A");
            assert_eq!(parsed.expect("it is valid YAML").has_unread(&|_| true), is_skimmed, "{items}");
            check_split(&list);
        }
    }

    #[test]
    fn skimming_a_json_list_changes_no_item_of_interest() {
        for (items, is_skimmed) in [
            (r#"{"a": "}", "kind": "B"}, 1, {"kind": "A", "b": []}, {"kind": "B", "c": 1}"#, true),
            (r#"{"kind": "B", "kind": "A"}, {"kind": "\u0041"}, ["B"], {"kind": "B", "items": []}"#, false),
        ] {
            let list = format!(r#"{{"a": {{"items": []}}, "items": [{items}], "z": 1}}"#);
            let parsed = Document::parse(&list, 0..list.len(), &mut Budget::default(), &|kind| kind == "A");
            assert_eq!(parsed.expect("it is JSON").has_unread(&|_| true), is_skimmed, "{items}");
            check_split(&list);
        }
    }

    #[test]
    fn an_edit_never_reaches_a_skipped_item_through_an_anchor() {
        for list in [
            "- kind: A\n  a: &x 1\n  b: 2\n- kind: B\n  a: *x\n- kind: B\n",
            "- kind: B\n  a: 1\n- kind: A\n  a: 1\n- kind: B\n",
        ] {
            for choice in (0..3).flat_map(|path| (132..138).map(move |edit| [path, edit])) {
                assert!(check_splice(&format!("items:\n{list}"), choice));
            }
        }
    }

    #[test]
    fn a_node_never_ends_within_an_unusual_line_break() {
        check_repair("a:\n- b: |\n   c\": \u{85}", "");
    }

    #[test]
    fn an_edit_never_joins_a_document_to_its_marker() {
        assert!(!check_splice("---\n# c\n: a\nb: c\n", [0, 0]));
    }

    #[test]
    fn content_after_a_line_separator_in_a_comment_is_a_document() {
        assert!(check_splice("a: b\n---\n# c\u{2028}d: e\n  f\n---\n# only\u{85}\n---\ng: h\n", [0, 3]));
    }

    #[test]
    fn every_edit_of_every_style_goes_through() {
        for style in STYLES {
            check_split(style);
            for choice in (0..32).flat_map(|path| (0..6).map(move |edit| [path, edit])) {
                assert!(check_splice(style, choice), "{choice:?} was refused in {style:?}");
            }
        }
    }
}
