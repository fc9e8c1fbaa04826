//! The rules: their stable names, their severities, and their manual.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How much a finding matters. Only an error stops a render from being handed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something was repaired.
    Info,
    /// The output is usable, but somebody should look.
    Warning,
    /// The render cannot be made safe.
    Error,
}

macro_rules! rules {
    ($($severity:ident { $($rule:ident = $name:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub enum Rule { $($(#[serde(rename = $name)] $rule,)*)* }

        impl Rule {
            pub const ALL: &[Self] = &[$($(Self::$rule,)*)*];

            pub fn name(self) -> &'static str {
                match self { $($(Self::$rule => $name,)*)* }
            }

            pub fn severity(self) -> Severity {
                match self { $($(Self::$rule)|* => Severity::$severity,)* }
            }
        }
    };
}

rules! {
    Info {
        SelectorKeyStripped = "selector-key-stripped",
        SelectorPinned = "selector-pinned",
        ClaimMetadataPinned = "claim-metadata-pinned",
        JobLabelsPinned = "job-labels-pinned",
        HookRelabelled = "hook-relabelled",
        ConsumerAdjusted = "consumer-adjusted",
        PatchRemoved = "patch-removed",
        NotCompared = "not-compared",
    }
    Warning {
        PodLabelAdded = "pod-label-added",
        LabelOverridden = "label-overridden",
        TrafficGap = "traffic-gap",
        SelectorOverlap = "selector-overlap",
        VolatileSelector = "volatile-selector",
        StripSkipped = "strip-skipped",
        StripUnconfirmed = "strip-unconfirmed",
        OverlaysMerged = "overlays-merged",
        JobTemplateChanged = "job-template-changed",
        NoBaseline = "no-baseline",
        BaselineUnmatched = "baseline-unmatched",
        BaselineStale = "baseline-stale",
        WorkloadUnlocked = "workload-unlocked",
        HalfApplied = "half-applied",
        ConsumerSelectsNothing = "consumer-selects-nothing",
        ConsumerHeldBack = "consumer-held-back",
        ConsumerRestored = "consumer-restored",
        ConsumerUncertain = "consumer-uncertain",
        OutsideConsumer = "outside-consumer",
        UnknownSelector = "unknown-selector",
        ServiceTooWide = "service-too-wide",
        MonitorSelectsNothing = "monitor-selects-nothing",
        VolatileClaimLabel = "volatile-claim-label",
        VolatileServiceSelector = "volatile-service-selector",
        WorkloadDrifted = "workload-drifted",
        AdmissionPinned = "admission-pinned",
        SelectorHeld = "selector-held",
        HoldEnded = "hold-ended",
        WorkloadPinned = "workload-pinned",
        ReleaseFailed = "release-failed",
        PortNotFound = "port-not-found",
        MonitorNotPickedUp = "monitor-not-picked-up",
        BudgetsOverlap = "budgets-overlap",
        ClaimDeleted = "claim-deleted",
        ClaimsLeftBehind = "claims-left-behind",
        HookDeletesWorkload = "hook-deletes-workload",
        RollbackUnsafe = "rollback-unsafe",
    }
    Error {
        SelectorMismatch = "selector-mismatch",
        SelectorInvalid = "selector-invalid",
        ImmutableField = "immutable-field",
        ServerRefuses = "server-refuses",
        ConsumerConflict = "consumer-conflict",
        PolicyDefeated = "policy-defeated",
        RequestUnclear = "request-unclear",
        SelectorChanged = "selector-changed",
        LockOutdated = "lock-outdated",
        InternalFault = "internal-fault",
        UnusableInput = "unusable-input",
    }
}

const MANUAL: &str = include_str!("rules.md");

impl Rule {
    /// Markdown: a summary line, why the rule exists, a before and an after, and what to do.
    pub fn explanation(self) -> &'static str {
        let mut sections = MANUAL.split("\n## ").filter_map(|section| section.split_once('\n'));
        sections.find(|(title, _)| title.trim() == self.name()).map_or("", |(_, text)| text.trim())
    }

    pub fn summary(self) -> &'static str {
        self.explanation().lines().next().unwrap_or_default()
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
