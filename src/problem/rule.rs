//! Lists the rules, each with the name that users see and its usual risk. Their explanations are in `rules.md`.

use serde::{Deserialize, Serialize};

use super::{Harm, Risk, Severity};

/// The rule reports a repair. Its findings are information.
const REPAIR: Risk = Risk::certain(Harm::None);
/// The rule reports something that the user should act on. Its findings are warnings.
const ADVICE: Risk = Risk::certain(Harm::Other);
/// The rule reports that the upgrade would fail partway. Its findings are errors.
const REFUSAL: Risk = Risk::certain(Harm::UpgradeFails);

macro_rules! rules {
    ($($rule:ident = $name:literal: $risk:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub enum Rule { $(#[serde(rename = $name)] $rule,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            /// The risk that a problem of this rule has, unless the code that raises it sets another.
            pub fn usual_risk(self) -> Risk {
                match self { $(Self::$rule => $risk,)* }
            }
        }
    };
}

rules! {
    SelectorKeyStripped = "selector-key-stripped": REPAIR,
    SelectorPinned = "selector-pinned": REPAIR,
    ClaimMetadataPinned = "claim-metadata-pinned": REPAIR,
    JobLabelsPinned = "job-labels-pinned": REPAIR,
    HookRelabelled = "hook-relabelled": REPAIR,
    PodsRelabelled = "pods-relabelled": REPAIR,
    ConsumerAdjusted = "consumer-adjusted": REPAIR,
    PatchRemoved = "patch-removed": REPAIR,
    NotCompared = "not-compared": Risk::likely(Harm::Other),
    PodLabelAdded = "pod-label-added": ADVICE,
    LabelOverridden = "label-overridden": ADVICE,
    TrafficGap = "traffic-gap": Risk::certain(Harm::TrafficGap),
    SelectorOverlap = "selector-overlap": ADVICE,
    VolatileSelector = "volatile-selector": ADVICE,
    StripSkipped = "strip-skipped": ADVICE,
    StripUnconfirmed = "strip-unconfirmed": ADVICE,
    OverlaysMerged = "overlays-merged": ADVICE,
    JobTemplateChanged = "job-template-changed": Risk::likely(Harm::UpgradeFails),
    NoBaseline = "no-baseline": ADVICE,
    BaselineUnmatched = "baseline-unmatched": Risk::likely(Harm::Unverified),
    BaselineStale = "baseline-stale": ADVICE,
    WorkloadUnlocked = "workload-unlocked": ADVICE,
    HalfApplied = "half-applied": ADVICE,
    ConsumerSelectsNothing = "consumer-selects-nothing": ADVICE,
    ConsumerHeldBack = "consumer-held-back": ADVICE,
    ConsumerRestored = "consumer-restored": ADVICE,
    ConsumerUncertain = "consumer-uncertain": ADVICE,
    OutsideConsumer = "outside-consumer": ADVICE,
    UnknownSelector = "unknown-selector": ADVICE,
    ServiceTooWide = "service-too-wide": ADVICE,
    MonitorSelectsNothing = "monitor-selects-nothing": ADVICE,
    VolatileClaimLabel = "volatile-claim-label": ADVICE,
    VolatileServiceSelector = "volatile-service-selector": ADVICE,
    WorkloadDrifted = "workload-drifted": ADVICE,
    AdmissionPinned = "admission-pinned": ADVICE,
    SelectorHeld = "selector-held": ADVICE,
    HoldEnded = "hold-ended": ADVICE,
    WorkloadPinned = "workload-pinned": ADVICE,
    ReleaseFailed = "release-failed": ADVICE,
    ReleaseStuck = "release-stuck": ADVICE,
    FieldDropped = "field-dropped": ADVICE,
    PortNotFound = "port-not-found": ADVICE,
    MonitorNotPickedUp = "monitor-not-picked-up": ADVICE,
    BudgetsOverlap = "budgets-overlap": ADVICE,
    ClaimDeleted = "claim-deleted": Risk::likely(Harm::DataDeleted),
    NamespaceDeleted = "namespace-deleted": Risk::likely(Harm::DataDeleted),
    ClaimsLeftBehind = "claims-left-behind": Risk::certain(Harm::DataLeftBehind),
    HookDeletesWorkload = "hook-deletes-workload": Risk::likely(Harm::WorkloadDeleted),
    RollbackUnsafe = "rollback-unsafe": Risk::likely(Harm::UpgradeFails),
    ReferenceMissing = "reference-missing": Risk::likely(Harm::UpgradeFails),
    SelectorMismatch = "selector-mismatch": REFUSAL,
    SelectorInvalid = "selector-invalid": REFUSAL,
    ImmutableField = "immutable-field": REFUSAL,
    ServerRefuses = "server-refuses": REFUSAL,
    PodsRefused = "pods-refused": REFUSAL,
    HelmFails = "helm-fails": REFUSAL,
    ConsumerConflict = "consumer-conflict": Risk::certain(Harm::SelectorBroken),
    PolicyDefeated = "policy-defeated": Risk::certain(Harm::PolicyChanges).due_to_repair(true),
    RequestUnclear = "request-unclear": Risk::certain(Harm::Unverified),
    SelectorChanged = "selector-changed": REFUSAL,
    MigrationUnfinished = "migration-unfinished": Risk::certain(Harm::Unverified),
    LockOutdated = "lock-outdated": Risk::certain(Harm::Unverified),
    InternalFault = "internal-fault": Risk::certain(Harm::Fault),
    UnusableInput = "unusable-input": Risk::certain(Harm::Fault),
}

const MANUAL: &str = include_str!("rules.md");

impl Rule {
    /// The usual severity of the rule, which `explain` and docs/rules.md show.
    pub fn severity(self) -> Severity {
        self.usual_risk().severity()
    }

    /// Whether the rule reports a repair, or a side effect of a repair. `check` and `audit` repair nothing, so their
    /// reports leave such findings out.
    pub fn describes_a_repair(self) -> bool {
        self.usual_risk() == REPAIR
            || matches!(
                self,
                Self::PodLabelAdded
                    | Self::LabelOverridden
                    | Self::ConsumerHeldBack
                    | Self::ConsumerRestored
                    | Self::ConsumerUncertain
                    | Self::UnknownSelector
            )
    }

    /// Returns the rule's section of `rules.md`: a summary line, the reason, an example, and what to do.
    pub fn explanation(self) -> &'static str {
        let mut sections = MANUAL.split("\n## ").filter_map(|section| section.split_once('\n'));
        sections.find(|(title, _)| title.trim() == self.name()).map_or("", |(_, text)| text.trim())
    }

    pub fn summary(self) -> &'static str {
        self.explanation().lines().next().unwrap_or_default()
    }
}
