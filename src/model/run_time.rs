//! Tells whether a pod gets a label while it runs, and not from its template.
//!
//! A failover agent moves `role=primary` from pod to pod, so no pod template has that label. A Service for
//! `app=db,role=primary` is still meant for the `app=db` workload, and has to be repaired along with that workload.

use super::{Labels, Pods, labels};

/// How strong the evidence is that a label is set at run time, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetAtRunTime {
    /// A pod template has the key, so the template decides its value.
    No,
    /// No template has the key, but there is no other sign that anything sets it.
    Possibly,
    /// No template has the key, and its name suggests that an agent or a controller sets it, as with `role` or
    /// `leader`.
    Likely,
    /// The running Pods have the key although no template does, or Pods of one revision differ on it.
    Surely,
}

impl SetAtRunTime {
    /// Weighs the evidence for one label key of one workload. `templates` has the labels of each version of the
    /// workload's pod template, and `pods` has its running Pods if they are known.
    pub fn of<'t>(key: &str, templates: impl IntoIterator<Item = &'t Labels>, pods: Option<&Pods>) -> Self {
        if pods.is_some_and(|pods| pods.run_time_keys.contains(key)) {
            Self::Surely
        } else if templates.into_iter().any(|template| template.contains_key(key)) {
            Self::No
        } else if pods.is_some_and(|pods| pods.keys.contains(key)) {
            Self::Surely
        } else {
            Self::by_name(key)
        }
    }

    /// Guesses from the key's name alone. This is for a key that no template has, when no Pod has it either.
    pub fn by_name(key: &str) -> Self {
        const WORDS: [&str; 10] = [
            "role", "leader", "master", "primary", "active", "standby", "state", "status", "serving", "ready",
        ];
        let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
        if labels::is_per_replica(key) || WORDS.iter().any(|word| name.contains(word)) {
            Self::Likely
        } else {
            Self::Possibly
        }
    }

    pub fn is_likely(self) -> bool {
        self >= Self::Likely
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pod;
    use crate::model::testing::labels;

    #[test]
    fn pods_outrank_the_template_and_the_template_outranks_the_name() {
        let template = labels("app=db,role=replica");
        let pod = |text: &str| Pod { labels: labels(text), is_terminating: false };
        let pods: Pods =
            ["pod-template-hash=a,role=primary,zone=x", "pod-template-hash=a,role=replica,zone=x"]
                .map(pod)
                .into_iter()
                .collect();
        assert_eq!(SetAtRunTime::of("role", [&template], None), SetAtRunTime::No);
        assert_eq!(SetAtRunTime::of("role", [&template], Some(&pods)), SetAtRunTime::Surely);
        assert_eq!(SetAtRunTime::of("zone", [&template], Some(&pods)), SetAtRunTime::Surely);
        assert_eq!(SetAtRunTime::of("zone", [&template], None), SetAtRunTime::Possibly);
        assert_eq!(SetAtRunTime::of("vault-active", [&template], None), SetAtRunTime::Likely);
    }
}
