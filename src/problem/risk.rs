//! Decides when a run stops: describes the harm that a problem would do, and turns that harm into a severity.
//!
//! A warning that is printed just before the damage helps nobody, so known damage is an error. Damage that is
//! only likely is an error where a repair lets the upgrade through. Say a chart renames both a selector and a
//! PersistentVolumeClaim. Plain Helm fails on the selector, before it deletes the old PVC. With the selector
//! pinned the upgrade finishes and the PVC is gone, which is worse than the error that the pin prevents.

use std::fmt;

use serde::Serialize;

/// How much a finding matters. Only an error stops the manifests from being output or applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something was repaired, or could not be compared.
    Info,
    /// The output is usable, but somebody should look.
    Warning,
    /// The render cannot be made safe.
    Error,
}

/// What would happen if the upgrade went ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// No harm. The problem only reports a repair that was made.
    None,
    /// The API server refuses an object, so the upgrade stops partway.
    UpgradeFails,
    /// A PersistentVolumeClaim or a Namespace is deleted.
    DataDeleted,
    /// A workload starts on other PersistentVolumeClaims than those that hold its data.
    DataLeftBehind,
    /// A hook deletes a workload, and so all of its pods at once.
    WorkloadDeleted,
    /// A Service is left with no pods for good, although its workload stays.
    ServiceLosesPods,
    /// A Service misses the running pods, until their replacements are ready.
    TrafficGap,
    /// A policy covers or admits other pods than its author meant.
    PolicyChanges,
    /// Like `PolicyChanges`, for a policy whose selector the guard cannot read or edit, and so cannot correct.
    UneditablePolicyChanges,
    /// A repair leaves another selector, such as a PodDisruptionBudget's, with the wrong pods.
    SelectorBroken,
    /// The guard cannot tell whether the result is safe, as when the baseline has none of the rendered workloads.
    Unverified,
    /// The guard cannot do its work at all. This is the one harm that `--accept` does not get past.
    Fault,
    /// Anything else that the user should act on.
    Other,
}

/// The harm that a problem would do, and the two facts that decide whether that harm is an error or a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Risk {
    pub harm: Harm,
    /// Whether the harm is sure to happen, and not only likely.
    pub is_certain: bool,
    /// Whether the harm happens only because this run repairs a selector. Without the repair, the upgrade would fail
    /// before it did the harm.
    pub is_due_to_repair: bool,
}

impl Risk {
    pub const fn certain(harm: Harm) -> Self {
        Self { harm, is_certain: true, is_due_to_repair: false }
    }

    pub const fn likely(harm: Harm) -> Self {
        Self { is_certain: false, ..Self::certain(harm) }
    }

    pub const fn due_to_repair(self, is_due_to_repair: bool) -> Self {
        Self { is_due_to_repair, ..self }
    }

    /// Returns the severity of the risk. `finding::judge` may change it later, for `spec.rules` and `--accept`.
    pub fn severity(self) -> Severity {
        let Self { harm, is_certain, is_due_to_repair } = self;
        let is_error = match harm {
            Harm::None => return Severity::Info,
            Harm::Other if !is_certain => return Severity::Info,
            Harm::Other => false,
            Harm::Fault => true,
            Harm::UpgradeFails | Harm::SelectorBroken | Harm::Unverified => is_certain,
            Harm::DataDeleted | Harm::ServiceLosesPods => is_certain || is_due_to_repair,
            Harm::PolicyChanges => is_certain && is_due_to_repair,
            Harm::DataLeftBehind
            | Harm::WorkloadDeleted
            | Harm::TrafficGap
            | Harm::UneditablePolicyChanges => is_due_to_repair,
        };
        if is_error { Severity::Error } else { Severity::Warning }
    }

    /// Whether the API server is sure to refuse the object.
    pub fn is_sure_refusal(self) -> bool {
        self.harm == Harm::UpgradeFails && self.is_certain
    }
}

impl Harm {
    /// Says what will happen if the user accepts the error. The text completes "with `--accept Service/web`, ...".
    pub fn consequence(self) -> &'static str {
        match self {
            Self::UpgradeFails => {
                "the upgrade is sent, and stops partway if the API server refuses this object"
            }
            Self::DataDeleted => "the upgrade goes ahead, and this object is deleted with the data in it",
            Self::DataLeftBehind => "the upgrade goes ahead, and the new pods start without this data",
            Self::WorkloadDeleted => "the hook runs, and this workload has no pods until it is created again",
            Self::ServiceLosesPods => {
                "the upgrade goes ahead, and this Service can be left with no pods until its selector is corrected"
            }
            Self::TrafficGap => {
                "the upgrade goes ahead, and this Service sends the workload no traffic until its new pods are ready"
            }
            Self::PolicyChanges | Self::UneditablePolicyChanges => {
                "the upgrade goes ahead, and this policy covers or admits other pods than it is meant to"
            }
            Self::SelectorBroken => "the upgrade goes ahead, and this object selects the wrong pods",
            Self::None | Self::Unverified | Self::Fault | Self::Other => "this is only a warning",
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Severity::{Error, Info, Warning};
    use super::*;

    /// Returns the severity of a harm in four cases: certain, certain and due to a repair, likely, and likely and due
    /// to a repair.
    fn severities(harm: Harm) -> [Severity; 4] {
        let (certain, likely) = (Risk::certain(harm), Risk::likely(harm));
        [certain, certain.due_to_repair(true), likely, likely.due_to_repair(true)].map(Risk::severity)
    }

    #[test]
    fn a_failing_upgrade_stops_the_run_only_when_it_is_certain() {
        assert_eq!(severities(Harm::UpgradeFails), [Error, Error, Warning, Warning]);
    }

    #[test]
    fn likely_loss_of_data_or_of_a_service_stops_a_run_that_repairs() {
        assert_eq!(severities(Harm::DataDeleted), [Error, Error, Warning, Error]);
        assert_eq!(severities(Harm::ServiceLosesPods), [Error, Error, Warning, Error]);
    }

    #[test]
    fn what_only_a_pin_makes_dangerous_is_a_warning_without_one() {
        for harm in [Harm::DataLeftBehind, Harm::WorkloadDeleted, Harm::UneditablePolicyChanges] {
            assert_eq!(severities(harm), [Warning, Error, Warning, Error]);
        }
        assert_eq!(severities(Harm::PolicyChanges), [Warning, Error, Warning, Warning]);
    }

    #[test]
    fn anything_else_never_stops_a_run() {
        assert_eq!(severities(Harm::Other), [Warning, Warning, Info, Info]);
    }
}
