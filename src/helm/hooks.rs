//! The hooks that Helm runs before it applies a release. They may change what the guard has just judged.

use crate::model::{Id, Object};
use crate::problem::{Problem, Rule, listed};
use crate::yaml::Path;

/// `event` is `pre-install` or `pre-upgrade`.
pub fn runs_at(object: &Object, event: &str) -> bool {
    object.annotation("helm.sh/hook").is_some_and(|events| events.split(',').any(|one| one.trim() == event))
}

/// The Jobs and Pods among the hooks that seem to delete this object. The script may be in another hook.
fn deleting<'h>(id: &Id, hooks: &'h [Object]) -> Vec<&'h Id> {
    let mentions_it = |hook: &Object| {
        let text = [hook.field("spec"), hook.field("data")]
            .map(|part| part.to_string().to_ascii_lowercase())
            .concat();
        let words = || text.split(|character: char| !character.is_ascii_alphanumeric() && character != '-');
        let kind = id.kind.to_ascii_lowercase();
        let is_it = |word: &str| {
            word == id.name || word.trim_end_matches('s') == kind || (word == "sts" && kind == "statefulset")
        };
        words().any(|word| word.trim_start_matches("--") == "delete") && words().any(is_it)
    };
    let has_the_script = hooks.iter().any(|hook| hook.kind.is("", "ConfigMap") && mentions_it(hook));
    programs(hooks).filter(|hook| has_the_script || mentions_it(hook)).map(|hook| &hook.id).collect()
}

fn programs(hooks: &[Object]) -> impl Iterator<Item = &Object> {
    hooks.iter().filter(|hook| hook.kind.template.is_some())
}

pub fn deleting_a_pinned(workload: &Object, hooks: &[Object]) -> Option<Problem> {
    let deleting = deleting(&workload.id, hooks);
    let what = format!(
        "the hook {} seems to delete it; the pin creates it again with the old selector, so that may happen on every upgrade",
        listed(&deleting)
    );
    (!deleting.is_empty()).then(|| {
        Problem::about(Rule::HookDeletesWorkload, workload, &Path::dotted("spec.selector"), what)
            .with_help("end the pin with `selector-guard migrate`, or let plain Helm make this one upgrade")
    })
}

/// A refusal names the hooks that run first, and is only a warning if one of them deletes the object.
pub fn qualify(refusal: &mut Problem, hooks: &[Object]) {
    let Some(id) = refusal.object_id().filter(|_| refusal.is_blocking() && programs(hooks).next().is_some())
    else {
        return;
    };
    match deleting(id, hooks) {
        deleting if refusal.rule == Rule::ImmutableField && !deleting.is_empty() => {
            refusal
                .notes
                .push(("unless", format!("the hook {} deletes it first, as it seems to", listed(deleting))));
            refusal.risk.is_certain = false;
        }
        _ => refusal.notes.push(("hooks that run first", listed(programs(hooks).map(|hook| &hook.id)))),
    }
}
