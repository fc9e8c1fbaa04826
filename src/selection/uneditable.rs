//! What a change of pod labels does to a selector that cannot be edited.
//!
//! Another team's NetworkPolicy admits `app=web`. It is not in the render, so it stays as it is, whatever happens
//! to the pods. The filter, the webhook and `migrate` all ask here whether it will still have them.

use super::{OwnPods, Selection, Versions, prove};
use crate::model::{Labels, Pods, Role, Scope, Selector, SetAtRunTime, labels};

/// The labels of one workload's pods: as they run, as the render asks for them, and as they will really be.
pub struct Relabelling<'l> {
    pub running: &'l Labels,
    pub rendered: &'l Labels,
    pub result: &'l Labels,
    pub pods: Option<&'l Pods>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The render takes a label off the pods that the selector asks for.
    Loses,
    /// The render gives the pods a label that it asks for.
    Gains,
    /// It has the pods today and as rendered, and the pin takes them away.
    LosesThroughPin,
    /// It has the pods neither today nor as rendered, and the pin gives them to it.
    GainsThroughPin,
    /// It is already written for the rendered labels, which the pin keeps off the pods.
    NeverGetsNewLabels,
    /// It excludes the old labels, and goes on leaving the pods out because the pin keeps those.
    KeepsOut,
    /// The render takes the pods out of it, and the pin keeps them in.
    KeepsIn,
}

impl Relabelling<'_> {
    /// `alternatives` is one selector, or the peers of one rule: pods that one peer loses and another gains keep
    /// their access. The position is that of the first selector that has a part in the effect.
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

    pub fn gets_at_run_time(&self, key: &str) -> SetAtRunTime {
        SetAtRunTime::of(key, [self.running, self.rendered, self.result], self.pods)
    }

    /// Whether it selects pods with these labels, given the benefit of the doubt on those that are set at run time.
    pub fn may_select(&self, selector: &Selector, template: &Labels) -> bool {
        let settled = selector.filtered(|key| self.gets_at_run_time(key) == SetAtRunTime::No);
        let identifies = settled.terms().any(|term| term.is_positive() && !labels::is_generic(term.key));
        selector.matches(template) || (identifies && settled.matches(template))
    }

    /// Which of the pods with these labels the selectors have, by the labels that they may get at run time.
    /// Of the pods with `app=db`, the selector `app=db,role=primary` has those with `role=primary`.
    fn selected(&self, selectors: &[Selector], template: &Labels) -> Vec<Selection> {
        let remainder = |selector: &Selector| Selection {
            selector: selector.filtered(|key| self.gets_at_run_time(key) != SetAtRunTime::No),
            other_terms: Selector::default(),
            scope: Scope::only(None),
        };
        selectors.iter().filter(|selector| self.may_select(selector, template)).map(remainder).collect()
    }
}

/// Whether every pod of the first is also a pod of the second. What cannot be proved counts as not.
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
