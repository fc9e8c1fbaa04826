//! The hooks that run before an upgrade applies anything. They may delete what the guard has just judged.
//!
//! Some charts get past `field is immutable` with a hook such as `kubectl delete deployment web`, which runs
//! while the Deployment has its old selector. A pin gives it that selector again, so the hook would then delete
//! it on every upgrade.

use super::PinnedField;
use super::pin::Pin;
use crate::input::Render;
use crate::model::{Id, Object};
use crate::problem::{Problem, Rule, listed};
use crate::yaml::Path;

#[derive(Default)]
pub struct EarlyHooks(Vec<Hook>);

/// A Job or a Pod that is a hook.
struct Hook {
    id: Id,
    /// In lower case: its spec, and the data of the ConfigMaps that it names, where a script may be.
    text: String,
}

impl EarlyHooks {
    pub fn of(render: &Render) -> Self {
        let is_early = |object: &&Object| object.kind.template.is_some() && render.host.runs_first(object);
        let hooks: Vec<_> = render.objects.iter().filter(is_early).collect();
        if hooks.is_empty() {
            return Self::default();
        }
        let scripts = render.other_objects(&|kind| kind == "ConfigMap", &|text| text.contains("delete"));
        let hook = |object: &Object| {
            let spec = object.field("spec").to_string();
            let named = scripts.iter().filter(|script| spec.contains(&format!("{:?}", script.id.name)));
            let text: String = named.map(|script| script.field("data").to_string()).collect();
            // In JSON a line break is `\n`, which must not join the word after it.
            Hook { id: object.id.clone(), text: (text + &spec).replace("\\n", " ").to_ascii_lowercase() }
        };
        Self(hooks.into_iter().map(hook).collect())
    }

    fn deleting(&self, id: &Id) -> Vec<&Id> {
        self.0.iter().filter(|hook| seems_to_delete(&hook.text, id)).map(|hook| &hook.id).collect()
    }

    pub fn deleting_a_pinned(&self, pin: &Pin, render: &[Object]) -> Option<Problem> {
        let workload = &render[pin.position];
        let deleting = self.deleting(&workload.id);
        if pin.field != PinnedField::Selector || deleting.is_empty() {
            return None;
        }
        let what = format!(
            "the hook {} seems to delete it; the pin creates it again with the old selector, so that may happen on every upgrade",
            listed(&deleting)
        );
        let problem =
            Problem::about(Rule::HookDeletesWorkload, workload, &Path::dotted("spec.selector"), what);
        Some(
            problem
                .risking(Rule::HookDeletesWorkload.usual_risk().due_to_repair(true))
                .with_help("make this one upgrade without the guard, so that the hook can do its work; or end the pin with `selector-guard migrate`"),
        )
    }

    /// A refusal names the hooks that run first, and is no longer certain if one of them deletes the object.
    pub fn qualify(&self, refusal: &mut Problem) {
        let Some(id) = refusal.object_id() else { return };
        if self.0.is_empty() || !refusal.risk.is_certain {
            return;
        }
        let deleting = self.deleting(id);
        if deleting.is_empty() {
            refusal.notes.push(("hooks that run first", listed(self.0.iter().map(|hook| &hook.id))));
        } else {
            refusal
                .notes
                .push(("unless", format!("the hook {} deletes it first, as it seems to", listed(deleting))));
            refusal.risk.is_certain = false;
        }
    }
}

/// A script cannot be understood, so this looks for the word `delete`, the object's kind, and a way to mean this
/// very object: its name, a label selector or a variable. `kubectl delete secret web` does not count for a Deployment.
fn seems_to_delete(script: &str, id: &Id) -> bool {
    let words = || script.split(|character: char| !character.is_ascii_alphanumeric() && character != '-');
    let kind = id.kind.to_ascii_lowercase();
    let short_name = match kind.as_str() {
        "deployment" => "deploy",
        "statefulset" => "sts",
        "daemonset" => "ds",
        "service" => "svc",
        other => other,
    };
    let is_its_kind =
        |word: &str| word == short_name || word == kind || word.strip_suffix('s') == Some(&kind);
    let may_mean_it = |word: &str| word == id.name || ["-l", "--selector", "--all"].contains(&word);
    words().any(|word| word.trim_start_matches("--") == "delete")
        && words().any(is_its_kind)
        && (words().any(may_mean_it) || script.contains('$'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_must_name_the_kind_and_a_way_to_mean_the_object() {
        let web = Id { kind: "Deployment".into(), group: "apps".into(), name: "web".into(), namespace: None };
        for script in [
            "kubectl delete deploy/web",
            "kubectl delete deployments -l app=shop",
            "kubectl delete deployment $name",
        ] {
            assert!(seems_to_delete(script, &web), "{script}");
        }
        for script in
            ["kubectl delete secret web", "kubectl delete deployment api", "kubectl get deployment web"]
        {
            assert!(!seems_to_delete(script, &web), "{script}");
        }
    }
}
