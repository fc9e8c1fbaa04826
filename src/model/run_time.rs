//! Whether a pod label may be set while the pod runs, and not by its template.
//!
//! A failover agent moves `role=primary` from pod to pod. No template has that label, and yet a Service for
//! `app=db,role=primary` is meant for the `app=db` workload, and has to follow it through a repair.

use super::{Labels, Pods, labels};

/// From the weakest evidence to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetAtRunTime {
    /// A template has the key.
    No,
    /// No template has the key, and nothing else speaks for it.
    Possibly,
    /// No template has the key, and it is one that agents or controllers are known to set.
    Likely,
    /// The running Pods show it.
    Surely,
}

impl SetAtRunTime {
    /// `templates` are the versions of one workload's pod labels, and `pods` its Pods where those are known.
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

    /// For a key that no template has, with no Pods to go by.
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
