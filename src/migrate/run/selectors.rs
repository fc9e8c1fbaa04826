//! The steps that change the selector of a Service, a PodDisruptionBudget or a policy.

use serde_json::Value;

use super::{Progress, Runner, objects};
use crate::migrate::plan::{BRIDGE_PREFIX, Move, Refusal, Switch, without_the_bridge};

impl Runner<'_> {
    pub(super) fn switch(&self, switch: &Switch, wanted: &Value) -> Progress {
        let Some(consumer) = objects::find(self.cluster, &switch.id)? else { return Ok(()) };
        let is_expected = |now: &Value| {
            [&switch.before, &switch.meanwhile, &switch.after].contains(&now)
                || switch.restored.as_ref() == Some(now)
        };
        if !consumer.body.pointer(&switch.pointer).is_some_and(is_expected) {
            self.tell("somebody else has changed it since, so it is left as it is");
            return Ok(());
        }
        Ok(consumer.set(self.cluster, &switch.pointer, wanted)?)
    }

    pub(super) fn release(&self, switch: &Switch) -> Progress {
        let Some(consumer) = objects::find(self.cluster, &switch.id)? else { return Ok(()) };
        match consumer.body.pointer(&switch.pointer) {
            Some(now) if now.to_string().contains(BRIDGE_PREFIX) => {
                Ok(consumer.set(self.cluster, &switch.pointer, &without_the_bridge(switch, now))?)
            }
            _ => self.switch(switch, &switch.after),
        }
    }

    /// The temporary label stays on the pods for as long as any selector asks for it.
    pub(super) fn refuse_while_the_bridge_is_needed(&self, planned: &Move) -> Progress {
        let asks_for_it =
            |selector: &Value| planned.bridge.keys().any(|key| selector.to_string().contains(key));
        for switch in
            self.journal.contents.migration.switches.iter().filter(|switch| asks_for_it(&switch.meanwhile))
        {
            self.release(switch)?;
            let consumer = objects::find(self.cluster, &switch.id)?;
            if consumer.is_some_and(|consumer| asks_for_it(&consumer.body["spec"])) {
                let reason = format!(
                    "{} still selects on the temporary label, so that stays on the pods of {}",
                    switch.id, planned.id
                );
                return Err(Refusal {
                    reason,
                    help: "give it its final selector by hand, and run this again",
                }
                .into());
            }
        }
        Ok(())
    }
}
