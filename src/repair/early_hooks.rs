//! Finds the hooks that run before an upgrade applies anything, and guesses which objects they delete. These are
//! Helm's `pre-upgrade` hooks and Argo CD's `PreSync` hooks.
//!
//! Some charts get past `field is immutable` with a hook such as `kubectl delete deployment web`, which runs only
//! while the Deployment has its old selector. A pin recreates the Deployment with that old selector, so the hook
//! would delete it again on every upgrade.

use super::PinnedField;
use super::pin::Pin;
use crate::input::Render;
use crate::model::{Id, Object};
use crate::problem::{Problem, Rule, listed};
use crate::yaml::Path;

/// The hooks of a render that run before its other objects are applied.
#[derive(Default)]
pub struct EarlyHooks(Vec<EarlyHook>);

/// A Job or a Pod that is a hook.
struct EarlyHook {
    id: Id,
    /// The text to search for a delete command, in lower case. It holds the hook's spec, and the data of the
    /// ConfigMaps that the spec names, since a script is often mounted from a ConfigMap.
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
            // JSON writes a line break as `\n`. Replace it with a space, or `\ndelete` would be read as the word
            // `ndelete`.
            EarlyHook { id: object.id.clone(), text: (text + &spec).replace("\\n", " ").to_ascii_lowercase() }
        };
        Self(hooks.into_iter().map(hook).collect())
    }

    /// Returns the hooks that seem to delete the object `id`.
    fn deleting(&self, id: &Id) -> Vec<&Id> {
        self.0.iter().filter(|hook| seems_to_delete(&hook.text, id)).map(|hook| &hook.id).collect()
    }

    /// Returns a problem if `pin` keeps the selector of a workload that one of the hooks seems to delete.
    pub fn problem_if_deleted(&self, pin: &Pin, render: &[Object]) -> Option<Problem> {
        let workload = &render[pin.position];
        let deleting = self.deleting(&workload.id);
        if pin.field != PinnedField::Selector || deleting.is_empty() {
            return None;
        }
        let what = format!(
            "the hook {} seems to delete this workload; the pin recreates it with the old selector, so the hook may delete it again on every upgrade",
            listed(&deleting)
        );
        let problem =
            Problem::about(Rule::HookDeletesWorkload, workload, &Path::dotted("spec.selector"), what);
        Some(
            problem
                .risking(Rule::HookDeletesWorkload.usual_risk().due_to_repair(true))
                .with_help("run this one upgrade without selector-guard, so that the workload is recreated with its new selector; or end the pin with `selector-guard migrate`"),
        )
    }

    /// Adds a note about the hooks to a prediction that the API server will refuse an object. If a hook seems to
    /// delete that object first, the object would be created afresh, so the refusal is marked as no longer certain.
    pub fn qualify(&self, refusal: &mut Problem) {
        let Some(id) = refusal.object_id() else { return };
        if self.0.is_empty() || !refusal.risk.is_certain {
            return;
        }
        let deleting = self.deleting(id);
        if deleting.is_empty() {
            refusal.notes.push(("hooks that run first", listed(self.0.iter().map(|hook| &hook.id))));
        } else {
            refusal.notes.push((
                "unless",
                format!("the hook {} deletes this object first, which it seems to do", listed(deleting)),
            ));
            refusal.risk.is_certain = false;
        }
    }
}

/// Guesses whether a hook's script deletes the object `id`.
///
/// A script cannot be parsed reliably, so this looks for three things: the word `delete`, the object's kind, and
/// something that could pick this object (its name, `-l`, `--selector`, `--all` or a shell variable). For example,
/// `kubectl delete secret web` does not count for the Deployment `web`.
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
