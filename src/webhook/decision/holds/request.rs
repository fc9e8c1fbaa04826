//! Works out which selector an update to a Service or a PodDisruptionBudget asks for.
//!
//! The API server shows a webhook the object after the patch, and never the patch. While a Service is held
//! on `app=web` and `name=web` was asked for, these arrive:
//!
//! | the client sends | the webhook sees | and it means |
//! | --- | --- | --- |
//! | an annotation | `app=web` | nothing |
//! | a rollback | `app=web` | `app=web` |
//! | the same chart again, with Helm 3 | `app=web,name=web` | `name=web` |
//! | a patch that adds `team=a` | `app=web,team=a` | `name=web,team=a` |
//!
//! So the answer depends on the kind of client, which `managedFields` and kubectl's annotation give away.

use serde_json::Value;

use crate::model::{Applied, Form, HoldMark, Labels, Object, Selector, labels};
use crate::webhook::decision::Writer;

/// What the client meant to do to the selector.
#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// The client wants this selector.
    Asks(Selector),
    /// The request is about other fields, so what was asked for earlier still stands.
    LeavesTheSelector,
    /// The request changes nothing, and its client has written both the selector and other fields before. So it could
    /// be a rollback to the held selector, or a repeat of an unrelated patch.
    RollbackOrNothing,
    /// The patch may have been computed against this held selector, which the object had until a moment ago.
    MadeAgainst(Selector),
}

/// An update as the webhook sees it: the object after the client's patch, and the stored object.
pub struct SelectorUpdate<'u> {
    pub object: &'u Object,
    pub stored: &'u Object,
    pub writer: &'u Writer,
    /// Whether the selector is a plain map of labels, as in a Service, or has `matchLabels`.
    pub form: Form,
    /// The selector of `object`. Empty if the object arrives with no selector.
    pub arriving: &'u Selector,
}

impl SelectorUpdate<'_> {
    /// Works out what the request asks for, from the kind of client and from what changed. `stored` is the stored
    /// selector, and `just_held` is the selector of a hold that ended moments ago.
    pub fn meaning(
        &self,
        stored: &Selector,
        mark: Option<&HoldMark>,
        just_held: Option<&Selector>,
    ) -> Meaning {
        let arriving = self.arriving;
        if self.is_a_server_side_apply() {
            return Meaning::Asks(arriving.clone());
        }
        let Some(HoldMark { asked, held, added, by: asker, .. }) = mark else {
            return match just_held.filter(|earlier| is_a_late_rollback_patch(arriving, stored, earlier)) {
                Some(earlier) => Meaning::MadeAgainst(earlier.clone()),
                None => Meaning::Asks(arriving.clone()),
            };
        };
        // The mark is gone only if the client replaced the whole object, or removed the mark on purpose. Either way
        // the client means the selector that arrived.
        if self.object.annotation(HoldMark::KEY).is_none() {
            return Meaning::Asks(arriving.clone());
        }
        if let Some((before, after)) = self.manifests_of_a_client_side_apply() {
            return match self.form {
                Form::Labels => Meaning::Asks(applied_over(asked, &before, &after)),
                // kubectl replaces a PodDisruptionBudget's selector as a whole, and does not merge its keys.
                _ => Meaning::Asks(after),
            };
        }
        let is_author = self.is_by_the_author();
        let as_manifest = || Meaning::Asks(without_kept_keys(arriving, held, asked, added));
        match (arriving == held, self.changes_other_fields()) {
            _ if self.is_by_helm() => as_manifest(),
            (false, _) if is_author => as_manifest(),
            (false, _) => Meaning::Asks(patched(asked, held, arriving)),
            (true, false) if is_author => as_manifest(),
            (true, false) if self.writer.name == *asker && self.writes_only_the_selector() => {
                Meaning::Asks(arriving.clone())
            }
            (true, false) if self.writer.name == *asker => Meaning::RollbackOrNothing,
            (true, _) => Meaning::LeavesTheSelector,
        }
    }

    /// Whether the request is a server-side apply by a manager that owns the selector. The same manager may also send
    /// plain patches. Those are told apart because each changes the manager's `Update` entry in `managedFields`.
    fn is_a_server_side_apply(&self) -> bool {
        let owns_it = self.entries(self.object, "Apply").iter().any(owns_the_selector);
        let (after, before) = (self.entries(self.object, "Update"), self.entries(self.stored, "Update"));
        owns_it && (after.is_empty() || after == before)
    }

    /// For a client-side `kubectl apply`, returns the selectors of the previous manifest and of this one, from
    /// kubectl's last-applied annotation. `None` for any other request.
    fn manifests_of_a_client_side_apply(&self) -> Option<(Selector, Selector)> {
        let (before, after) = (Applied::by_kubectl(self.stored), Applied::by_kubectl(self.object)?);
        if before.as_ref() == Some(&after) && self.writer.name != "kubectl-client-side-apply" {
            return None;
        }
        let selector = |manifest: &Value| match (self.form, &manifest["spec"]["selector"]) {
            (Form::Labels, written) => labels::read(written).ok().map(Selector::from),
            (_, written) => Selector::read(written).ok(),
        };
        let before = before.as_ref().map_or(Some(Selector::default()), selector)?;
        let after = selector(&after)?;
        // If neither manifest has a selector, some other client manages it, and this apply says nothing about it.
        (!before.is_empty() || !after.is_empty()).then_some((before, after))
    }

    /// Whether the field manager is Helm, or a program that embeds it such as Flux's `helm-controller`. Helm's
    /// requests always stand for a whole manifest.
    fn is_by_helm(&self) -> bool {
        self.writer.name.contains("helm")
    }

    /// Whether the client is the field manager that owns most of the stored object, and so probably has its manifest.
    fn is_by_the_author(&self) -> bool {
        let managers = self.stored.field("metadata.managedFields");
        Applied::author_among(&managers).is_some_and(|author| author["manager"] == *self.writer.name)
    }

    /// Whether the client's earlier updates own a single field of `spec` and nothing else, as after
    /// `kubectl set selector`. For the client that asked for the selector, that field is taken to be the selector.
    fn writes_only_the_selector(&self) -> bool {
        let keys = |fields: &Value| fields.as_object().map_or(0, |fields| fields.len());
        self.entries(self.stored, "Update")
            .iter()
            .all(|entry| keys(&entry["fieldsV1"]) == 1 && keys(&entry["fieldsV1"]["f:spec"]) == 1)
    }

    /// Whether the request changes the spec, labels, annotations, finalizers or owner references.
    fn changes_other_fields(&self) -> bool {
        let fields = [
            "spec",
            "metadata.labels",
            "metadata.annotations",
            "metadata.finalizers",
            "metadata.ownerReferences",
        ];
        fields.iter().any(|field| self.object.field(field) != self.stored.field(field))
    }

    /// Returns the client's entries in the object's `managedFields` for one operation, `Apply` or `Update`.
    fn entries(&self, object: &Object, operation: &str) -> Vec<Value> {
        let managers = object.field("metadata.managedFields");
        let is_its = |entry: &&Value| {
            entry["manager"] == *self.writer.name
                && entry["operation"] == operation
                && entry["subresource"].is_null()
        };
        managers.as_array().into_iter().flatten().filter(is_its).cloned().collect()
    }
}

fn owns_the_selector(entry: &Value) -> bool {
    !entry["fieldsV1"]["f:spec"]["f:selector"].is_null()
}

/// Whether `arriving` looks like the result of a rollback patch that came just after the hold ended.
///
/// Say a Service is held on `app=web`, and `name=web` was asked for. A rollback is then the patch `name: null`. If
/// the hold ends first, that patch is applied to `name=web`, and leaves a selector with no key at all.
fn is_a_late_rollback_patch(arriving: &Selector, stored: &Selector, held: &Selector) -> bool {
    let lacks_a_key_of = |one: &Selector, other: &Selector| {
        let has = |selector: &Selector, key: &str| selector.match_labels.contains_key(key);
        one.match_labels.keys().any(|key| !has(other, key) && !has(arriving, key))
    };
    lacks_a_key_of(stored, held) && lacks_a_key_of(held, stored)
}

/// Returns what kubectl's three-way merge would give if the object had the `asked` selector and not the held one.
/// `before` and `after` are the selectors of the previous and the new manifest.
fn applied_over(asked: &Selector, before: &Selector, after: &Selector) -> Selector {
    let mut labels = asked.match_labels.clone();
    labels.retain(|key, _| !before.match_labels.contains_key(key));
    labels.extend(after.match_labels.clone());
    labels.into()
}

/// Takes the change from `held` to `arriving`, and makes the same change to `asked`. If a patch adds `team=a` to the
/// held `app=web`, and `name=web` was asked for, the result is `name=web,team=a`.
fn patched(asked: &Selector, held: &Selector, arriving: &Selector) -> Selector {
    let (before, after) = (&held.match_labels, &arriving.match_labels);
    let mut match_labels: Labels = asked.match_labels.clone();
    match_labels.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
    let written = after.iter().filter(|(key, value)| before.get(*key) != Some(*value));
    match_labels.extend(written.map(|(key, value)| (key.clone(), value.clone())));
    let lists_from = if arriving.match_expressions == held.match_expressions { asked } else { arriving };
    Selector { match_labels, ..lists_from.clone() }
}

/// Recovers a manifest's selector after a client such as Helm 3 has merged it into the held selector.
///
/// If `arriving` still has every key that was asked for, the other held keys are left over from the merge and are
/// dropped: `app=web,name=web` means `name=web`. If not, the manifest has been rolled back and means the held keys
/// too, except those in `added`, which only the webhook wrote.
fn without_kept_keys(arriving: &Selector, held: &Selector, asked: &Selector, added: &[String]) -> Selector {
    let is_asked_for = |key: &str| asked.match_labels.contains_key(key);
    let has_its_value = |(key, value): (&String, &String)| {
        arriving
            .match_labels
            .get(key)
            .is_some_and(|now| now == value || held.match_labels.get(key) != Some(now))
    };
    let has_turned_back = !asked.match_labels.iter().all(has_its_value);
    let mut meant = arriving.clone();
    meant.match_labels.retain(|key, value| {
        let was_kept = !is_asked_for(key) && held.match_labels.get(key) == Some(value);
        !was_kept || (has_turned_back && !added.contains(key))
    });
    if meant.requires_a_label() { meant } else { arriving.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::selector;

    #[test]
    fn a_merged_manifest_loses_the_kept_keys_unless_it_is_a_rollback() {
        for [arriving, held, asked, expected] in [
            ["app=web,name=web", "app=web", "name=web", "name=web"],
            ["app=web,name=shop", "app=web", "name=web", "name=shop"],
            ["app=web,part=a", "app=web,part=a", "app=web,tier=b", "app=web"],
            ["app=web", "app=web", "name=web", "app=web"],
            ["app=web,team=a", "app=web", "name=web", "app=web,team=a"],
            ["app=web,tier=a", "app=web,tier=a", "app=shop", "app=web,tier=a"],
        ] {
            let meant =
                without_kept_keys(&selector(arriving), &selector(held), &selector(asked), &["part".into()]);
            assert_eq!(meant.to_string(), expected);
        }
    }

    #[test]
    fn a_patch_is_made_to_what_was_asked_for() {
        let patched = |arriving| {
            patched(&selector("name=web,tier=a"), &selector("app=web,tier=a"), &selector(arriving))
        };
        assert_eq!(patched("app=web,team=a,tier=a").to_string(), "name=web,team=a,tier=a");
        assert_eq!(patched("app=web").to_string(), "name=web");
    }
}
