//! Files as people bring them give the same result as clean ones.

use serde_json::{Value, json};

use crate::support::*;

type Form = fn(&[Value]) -> Vec<u8>;

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(to_bytes).collect()
}

fn joined(objects: &[Value], write: impl Fn(&Value) -> String) -> Vec<u8> {
    objects.iter().map(write).collect::<String>().into()
}

/// These suit a config and a lock too.
const SPELLINGS: &[(&str, Form)] = &[
    ("CRLF", |objects| stream(objects).replace('\n', "\r\n").into()),
    ("byte-order mark", |objects| format!("\u{feff}{}", &stream(objects)[4..]).into()),
    ("UTF-16LE", |objects| utf16(&stream(objects), u16::to_le_bytes)),
    ("UTF-16BE", |objects| utf16(&stream(objects), u16::to_be_bytes)),
    ("no last newline", |objects| stream(objects).trim_end_matches("\n# end\n").into()),
    ("empty documents", |objects| stream(objects).replace("---\n", "---\n---\n# nothing\n\n---\n").into()),
    ("end markers", |objects| (stream(objects).replace("\n---\n", "\n...\n---\n") + "...\n").into()),
    ("commented markers", |objects| stream(objects).replace("---\n", "--- # next\n").into()),
    ("directive", |objects| format!("%YAML 1.1\n{}", stream(objects)).into()),
    ("JSON with tabs", |objects| joined(objects, |object| format!("{object:#}\n").replace("  ", "\t"))),
    ("JSON stream", |objects| joined(objects, Value::to_string)),
    ("flow style", |objects| {
        joined(objects, |object| {
            format!("--- {}\n", object.to_string().replace("\":", "\": ").replace('"', ""))
        })
    }),
];

const WRAPPINGS: &[(&str, Form)] = &[
    ("List", |objects| stream(&[json!({"apiVersion": "v1", "kind": "List", "items": objects})]).into()),
    ("typed lists", |objects| {
        joined(objects, |object| {
            let item = json!({"metadata": object["metadata"], "spec": object["spec"]});
            json!({"apiVersion": object["apiVersion"], "kind": format!("{}List", object["kind"].as_str().unwrap()), "items": [item]}).to_string()
        })
    }),
    ("Helm's banner", |objects| {
        format!("Pulled: example.com/web:1.0\nDigest: sha256:00ff\n{}", stream(objects)).into()
    }),
    ("helm get manifest", |objects| {
        stream(objects).replace("---\n", "\n---\n# Source: web/templates/all.yaml\n").into()
    }),
    ("helm get all", |objects| {
        let header = "NAME: web\nLAST DEPLOYED: Mon Jan  5 10:00:00 2026\nNAMESPACE: shop\nSTATUS: deployed\nREVISION: 2\nUSER-SUPPLIED VALUES:\nnull\n\nCOMPUTED VALUES:\nkind: Deployment\n\nHOOKS:\nMANIFEST:\n";
        format!("{header}{}\nNOTES:\nRun: this: {{ now\n---\nand more\n", stream(objects)).into()
    }),
    ("a dump", |objects| {
        let fields = json!([{"manager": "helm", "fieldsV1": {"f:spec": {"f:selector": {}, "k:{\"port\":80}": {".": {}}}}}]);
        let dumped = |object: &Value| {
            object.clone().with("/metadata/managedFields", fields.clone()).with("/status/selector", "app=x")
        };
        stream(&objects.iter().map(dumped).collect::<Vec<_>>()).into()
    }),
    ("what only Helm's parser takes", |objects| {
        let odd =
            "odd:\n  a: \"a\"#c\n  b: [-f, -]\n  c: \"it\\'s\"\n  d: |\n    x\u{2028}    y\u{2028}spec:\n";
        stream(objects).replace("\nspec:\n", &format!("\n{odd}")).into()
    }),
    ("JSON indented with tabs, and a block scalar's header under its key", |objects| {
        let odd = "odd:\n  a: [\n\t{\n\t\t\"b\": 1\n\t}\n  ]\n  c:\n  |\n    one\n    two\nspec:\n";
        stream(objects).replace("\nspec:\n", &format!("\n{odd}")).into()
    }),
    ("items under a kind that is not called a list", |objects| {
        json!({"apiVersion": "example.com/v1", "kind": "Bundle", "items": objects}).to_string().into()
    }),
    ("a kind inside strings", |objects| {
        stream(objects).replace("---\n", "---\na: \"x\nkind: Role\n \"\nb: |\n  kind: Role\n").into()
    }),
    ("a second kind", |objects| stream(objects).replace("---\n", "---\nkind: Role\n").into()),
];

fn web(selector: &str) -> [Value; 2] {
    [deployment("web", selector, ""), service("web", selector)]
}

#[test]
fn as_the_render() {
    let folder = Folder::new().with("old.yaml", stream(&web("app=web,tier=front")));
    let repaired = [deployment("web", "app=web,tier=front", ""), service("web", "app=web,tier=front")];
    for (name, form) in SPELLINGS.iter().chain(WRAPPINGS) {
        let run = folder.guard("--baseline old.yaml", form(&web("app=shop,tier=front")));
        assert!(run.bytes == form(&repaired), "{name}:\n{}{}", run.stderr, run.stdout);
        let added = folder.guard("--baseline old.yaml", form(&web("team=a"))).exits(0);
        assert_eq!(
            folder.guard("check --baseline old.yaml", &added.bytes).stdout,
            "compared 1 workload: 0 errors, 0 warnings\n",
            "{name}"
        );
    }
}

#[test]
fn as_the_baseline_the_lock_and_the_config() {
    let (old, render) = (web("app=web"), stream(&web("app=shop")));
    let expected = upgrade(&old, &web("app=shop")).exits(0).stdout;
    let lock = documents(&Folder::new().guard("lock", stream(&old)).exits(0).stdout);
    let pins =
        [config(json!({"pins": [{"kind": "Deployment", "name": "web", "selector": matching("app=web")}]}))];
    let baselines = SPELLINGS.iter().chain(WRAPPINGS).map(|(name, form)| (name, "--baseline", form(&old)));
    let others = SPELLINGS
        .iter()
        .flat_map(|(name, form)| [(name, "--baseline", form(&lock)), (name, "--config", form(&pins))]);
    for (name, option, file) in baselines.chain(others) {
        let run = Folder::new().with("file", file).guard(&format!("{option} file"), &render);
        assert_eq!(run.stdout, expected, "{name} as {option}: {}", run.stderr);
    }
}

#[test]
fn a_workload_inside_a_string_is_no_workload() {
    let inner = stream(&web("app=shop"));
    let holder = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"all.yaml": inner}});
    let folder = Folder::new().with("old.yaml", stream(&web("app=web")));
    for render in [stream(std::slice::from_ref(&holder)), resource_list(&[holder], json!(null))] {
        assert_eq!(folder.guard("--baseline old.yaml", &render).exits(0).stdout, render);
    }
}
