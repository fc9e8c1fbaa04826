//! The steps that change the selector of a Service, a PodDisruptionBudget or a policy.

use serde_json::Value;

use super::{MigrationResult, Runner, objects};
use crate::migrate::plan::{BRIDGE_PREFIX, Move, Refusal, Switch, without_the_bridge};

impl Runner<'_> {
    /// Sets the selector to `wanted`. Does nothing if the object is gone, or if somebody else has set the selector
    /// to a value that is not in the plan.
    pub(super) fn switch(&self, switch: &Switch, wanted: &Value) -> MigrationResult {
        let Some(consumer) = objects::find(self.cluster, &switch.id)? else { return Ok(()) };
        let is_expected = |now: &Value| {
            [&switch.before, &switch.meanwhile, &switch.after].contains(&now)
                || switch.restored.as_ref() == Some(now)
        };
        if !consumer.body.pointer(&switch.pointer).is_some_and(is_expected) {
            self.print_progress(
                "somebody else has changed it since the plan was made, so this selector is left as it is",
            );
            return Ok(());
        }
        Ok(consumer.set(self.cluster, &switch.pointer, wanted)?)
    }

    /// Sets the selector to its final value. A temporary bridge label is removed even if somebody else has changed
    /// the selector in the meantime, and their other changes are kept.
    pub(super) fn release(&self, switch: &Switch) -> MigrationResult {
        let Some(consumer) = objects::find(self.cluster, &switch.id)? else { return Ok(()) };
        match consumer.body.pointer(&switch.pointer) {
            Some(now) if now.to_string().contains(BRIDGE_PREFIX) => {
                Ok(consumer.set(self.cluster, &switch.pointer, &without_the_bridge(switch, now))?)
            }
            _ => self.switch(switch, &switch.after),
        }
    }

    /// Makes sure that no edited selector still uses this workload's temporary label, since removing the label would
    /// disconnect that selector from the pods. Tries to set each such selector to its final value, and refuses if
    /// the label is still used.
    pub(super) fn refuse_while_the_bridge_is_needed(&self, planned: &Move) -> MigrationResult {
        let asks_for_it =
            |selector: &Value| planned.bridge.keys().any(|key| selector.to_string().contains(key));
        for switch in
            self.journal.contents.migration.switches.iter().filter(|switch| asks_for_it(&switch.meanwhile))
        {
            self.release(switch)?;
            let consumer = objects::find(self.cluster, &switch.id)?;
            if consumer.is_some_and(|consumer| asks_for_it(&consumer.body["spec"])) {
                let reason = format!(
                    "{} still selects on the temporary label, so the label cannot be removed from the pods of {}",
                    switch.id, planned.id
                );
                return Err(Refusal {
                    reason,
                    help: "replace the selector-guard.dev/bridge-* label in that selector with the new pod labels, and run this again",
                }
                .into());
            }
        }
        Ok(())
    }
}
