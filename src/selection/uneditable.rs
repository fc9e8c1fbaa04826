//! Works out what a change of pod labels does to a selector that cannot be edited.
//!
//! Say another team's NetworkPolicy admits `app=web`. The policy is not in the render, so it stays as it is,
//! whatever happens to the pods' labels. The filter, the webhook and `migrate` all use this file to find out
//! whether such a selector will still match the pods.

use super::{OwnPods, Selection, Versions, prove};
use crate::model::{Labels, Pods, Role, Scope, Selector, SetAtRunTime, labels};

/// The labels of one workload's pods: as they run, as the render asks for them, and as they will really be.
pub struct Relabelling<'l> {
    pub running: &'l Labels,
    pub rendered: &'l Labels,
    pub result: &'l Labels,
    pub pods: Option<&'l Pods>,
}

/// How the upgrade changes whether a selector matches one workload's pods, and whether the render or the pin is the
/// cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The selector matches the pods today, and stops matching them because the render changes their labels.
    Loses,
    /// The selector does not match the pods today, and starts to because the render changes their labels.
    Gains,
    /// The selector matches the pods both today and as rendered, but not with the labels that the pin gives them.
    LosesThroughPin,
    /// The selector matches the pods neither today nor as rendered, but does with the labels that the pin gives
    /// them.
    GainsThroughPin,
    /// The selector is already written for the rendered labels, and the pin keeps those labels off the pods.
    NeverGetsNewLabels,
    /// The selector excludes the old labels. It would match the rendered pods, but the pin keeps the old labels on
    /// them.
    KeepsOut,
    /// The selector would stop matching the pods as rendered, but goes on matching them because of the pin.
    KeepsIn,
}

impl Relabelling<'_> {
    /// Works out how this change of labels affects a selector. Returns `None` if the selector matches the same pods
    /// throughout.
    ///
    /// `alternatives` is a single selector, or all the peers of one policy rule. Peers are judged together, because
    /// pods that one peer loses and another gains keep their access. The number returned is the position of the
    /// first alternative that is involved in the effect.
    pub fn effect_on(&self, alternatives: &[Selector]) -> Option<(usize, Effect)> {
        let [running, rendered, result] =
            [self.running, self.rendered, self.result].map(|labels| self.selected(alternatives, labels));
        let (effect, labels) = if !is_covered(&rendered, &result) {
            let asking: Vec<_> =
                alternatives.iter().map(|one| one.retaining(|term| term.is_positive())).collect();
            if !is_covered(&running, &result) {
                (Effect::LosesThroughPin, self.rendered)
            } else if !is_covered(
                &self.selected(&asking, self.rendered),
                &self.selected(&asking, self.result),
            ) {
                (Effect::NeverGetsNewLabels, self.rendered)
            } else {
                (Effect::KeepsOut, self.rendered)
            }
        } else if !is_covered(&result, &[&running[..], &rendered].concat()) {
            (Effect::GainsThroughPin, self.result)
        } else if !is_covered(&running, &result) {
            (Effect::Loses, self.running)
        } else if !is_covered(&result, &rendered) {
            (Effect::KeepsIn, self.result)
        } else if !is_covered(&result, &running) {
            (Effect::Gains, self.result)
        } else {
            return None;
        };
        Some((alternatives.iter().position(|selector| self.may_select(selector, labels))?, effect))
    }

    /// How strong the evidence is that the pods get this label while they run, and not from their template.
    pub fn gets_at_run_time(&self, key: &str) -> SetAtRunTime {
        SetAtRunTime::of(key, [self.running, self.rendered, self.result], self.pods)
    }

    /// Whether the selector may match pods that are made from this template. Terms on labels that could be set at
    /// run time are assumed to hold, as long as the other terms still single out a workload.
    pub fn may_select(&self, selector: &Selector, template: &Labels) -> bool {
        let settled = selector.filtered(|key| self.gets_at_run_time(key) == SetAtRunTime::No);
        let identifies = settled.terms().any(|term| term.is_positive() && !labels::is_generic(term.key));
        selector.matches(template) || (identifies && settled.matches(template))
    }

    /// Describes which of this template's pods the selectors match, in terms of the labels that pods may get at run
    /// time. For a template with `app=db`, the selector `app=db,role=primary` gives `role=primary`.
    fn selected(&self, selectors: &[Selector], template: &Labels) -> Vec<Selection> {
        let remainder = |selector: &Selector| Selection {
            selector: selector.filtered(|key| self.gets_at_run_time(key) != SetAtRunTime::No),
            other_terms: Selector::default(),
            scope: Scope::only(None),
        };
        selectors.iter().filter(|selector| self.may_select(selector, template)).map(remainder).collect()
    }
}

/// Whether every pod that `pods` selects is also selected by `cover`. Returns false if that is too complex to
/// prove.
fn is_covered(pods: &[Selection], cover: &[Selection]) -> bool {
    let versions = Versions {
        running: &[],
        rendered: cover,
        output: pods,
        within: &Selector::default(),
        role: Role::Other,
        home: None,
    };
    pods == cover || prove(&versions, &OwnPods::of(&[])).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{labels, selector};

    /// The chart renames `app=web` to `app=shop`, drops `tier` and adds `team`. The pin keeps `app=web`.
    fn effect(alternatives: &[&str]) -> Option<Effect> {
        let [running, rendered, result] =
            ["app=web,tier=front", "app=shop,team=a", "app=web,team=a"].map(labels);
        let alternatives: Vec<_> = alternatives.iter().map(|text| selector(text)).collect();
        Some(
            Relabelling { running: &running, rendered: &rendered, result: &result, pods: None }
                .effect_on(&alternatives)?
                .1,
        )
    }

    #[test]
    fn it_tells_the_renders_doing_from_the_pins() {
        assert_eq!(effect(&["tier=front"]), Some(Effect::Loses));
        assert_eq!(effect(&["team=a"]), Some(Effect::Gains));
        assert_eq!(effect(&["app=web"]), Some(Effect::KeepsIn));
        assert_eq!(effect(&["app=shop,role=primary"]), Some(Effect::NeverGetsNewLabels));
        assert_eq!(effect(&["app=web,team=a"]), Some(Effect::GainsThroughPin));
        assert_eq!(effect(&["tier=front", "app=shop"]), Some(Effect::LosesThroughPin));
    }

    #[test]
    fn alternatives_for_the_old_and_the_new_label_are_unaffected() {
        assert_eq!(effect(&["app=web", "app=shop"]), None);
    }
}
