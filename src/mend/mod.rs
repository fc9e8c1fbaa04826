//! `mend`: gives the Services, budgets and policies that a failed upgrade cut off their pods back.

mod plan;

use self::plan::{Mend, MendPlan, plan_mends};
use crate::finding::judge;
use crate::output::columns::aligned;
use crate::problem::{Result, counted};
use crate::run::Settings;
use crate::run::delivery::{Audience, Response};
use crate::run::say;
use crate::system::native;
use crate::yaml::to_flow;

pub fn run(
    settings: &Settings,
    all_namespaces: bool,
    is_confirmed: bool,
    response: &mut Response,
) -> Result<()> {
    let (system, cluster) = (settings.system, settings.connect(false)?);
    let namespace = Some(cluster.namespace.as_str()).filter(|_| !all_namespaces);
    let inventory = cluster.inventory(&settings.kinds, namespace)?;
    let MendPlan { mends, problems } = plan_mends(&inventory, &settings.kinds)?;
    let verdict = judge([inventory.problems, problems].concat(), &settings.config.spec);
    (response.findings, response.audience) = (verdict.findings, Audience::Stderr);
    let place = namespace.map_or("all namespaces".into(), |name| format!("namespace {name}"));
    say(system, &format!("In context {}, {place}:", cluster.context))?;
    if mends.is_empty() {
        return say(
            system,
            "Nothing that a failed upgrade has cut off can be mended. `selector-guard audit` names whatever else selects no pod.",
        );
    }
    let rows = mends.iter().flat_map(|Mend { object, fields }| {
        fields.iter().map(|(path, value)| {
            [object.id.to_string(), path.to_string(), to_flow(&object.get(path)), to_flow(value)]
        })
    });
    aligned(["OBJECT", "FIELD", "NOW, WITH NO PODS", "MENDED"], rows)
        .iter()
        .try_for_each(|line| say(system, line))?;
    if !is_confirmed && !native::is_confirmed(system) {
        return say(system, "Nothing was changed. To go ahead, run the same command with --yes.");
    }
    let mut mended = 0;
    for Mend { object, fields } in &mends {
        // One that fails must not keep the others down.
        match cluster.find(&object.kind, &object.id).and_then(|fresh| match fresh {
            Some(fresh) if fresh.field("spec") == object.field("spec") => {
                cluster.set_fields(&fresh, fields).map(|()| mended += 1)
            }
            _ => say(system, &format!("{} has changed in the meantime, and is left as it is.", object.id)),
        }) {
            Ok(()) => {}
            Err(error) => response.findings.push(error.into()),
        }
    }
    say(
        system,
        &format!(
            "Mended {}. Make the upgrade again through selector-guard, or it will fail in the same way.",
            counted(mended, "object")
        ),
    )
}
