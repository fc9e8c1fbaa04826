//! Turns an admission request into its response: it calls the decision, and words the result as a JSON patch with
//! warnings, or as a denial.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse};
use serde_json::{Value, json};

use super::{Mode, Server, TIMEOUT};
use crate::finding::{self, ACCEPT_NOTE, Finding};
use crate::input::Spec;
use crate::model::{HoldMark, Object, Origin, Place};
use crate::output::inert;
use crate::problem::{Harm, Problem, Rule};
use crate::webhook::decision::{Arrival, Decision, HELD, Writer, decide};
use crate::yaml::Node;

/// Reads from the cluster stop this long before the API server's timeout, so that there is still time to answer that
/// they took too long.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

pub type Request = AdmissionRequest<DynamicObject>;

/// The outcome of one request, from which both the response and the telemetry are made.
#[derive(Default)]
pub struct Reviewed {
    pub patch: json_patch::Patch,
    pub denial: Option<String>,
    pub warnings: Vec<(Rule, String)>,
    pub is_repeated: bool,
}

/// Decides on a request, records the outcome, and returns the response for the API server.
pub async fn answer(server: Arc<Server>, mode: Mode, request: Request) -> AdmissionResponse {
    let (start, request) = (Instant::now(), Arc::new(request));
    let reviewing = {
        let (server, request) = (server.clone(), request.clone());
        // The decision is not async and may block on reads from the API server, so it gets its own thread.
        tokio::task::spawn_blocking(move || {
            review_request(&server, mode, &request, start + TIMEOUT - TIME_TO_ANSWER)
        })
    };
    let reviewed = reviewing.await.ok().flatten().unwrap_or_default();
    server.telemetry.record(&request, &reviewed, start.elapsed());

    let unchanged = AdmissionResponse::from(&*request);
    let mut response = match reviewed.denial {
        Some(reason) => return unchanged.deny(reason),
        None if reviewed.patch.is_empty() => unchanged,
        None => unchanged.clone().with_patch(reviewed.patch).unwrap_or(unchanged),
    };
    response.warnings = Some(reviewed.warnings.into_iter().map(|(_, line)| line).collect());
    response
}

/// Runs the decision on a request, and applies the namespace's mode and `--accept` to the result. `None` for a
/// request that the webhook leaves alone: one in an excluded namespace, for an unknown kind, or for a subresource.
fn review_request(server: &Server, mode: Mode, request: &Request, deadline: Instant) -> Option<Reviewed> {
    let namespace = request.namespace.as_deref().filter(|namespace| server.may_act_in(namespace))?;
    let kinds = &server.reader.kinds;
    let kind = kinds.find(Some(&request.kind.group), &request.kind.kind)?;
    if request.sub_resource.is_some() {
        return None;
    }
    let object = |body: &Value| {
        let origin =
            Origin { node: Node::from(body), place: Place::Cluster { kubectl_options: Arc::default() } };
        let mut object = Object::new(kind.clone(), &request.kind.api_version(), origin);
        object.id.namespace = Some(namespace.to_owned());
        object
    };
    let body = json!(request.object.as_ref()?);
    let (arriving, stored) =
        (object(&body), request.old_object.as_ref().map(|stored| object(&json!(stored))));
    let writer = Writer::new(writer_of(request), &arriving);
    // A hold that began before the namespace was set to `warn` still runs to its end.
    let is_held = stored.as_ref().is_some_and(|stored| stored.label(HoldMark::KEY).is_some());
    let acts = mode == Mode::Repair || is_held;
    let mut reading = server.reader.until(deadline);
    // A client's request uses the faster, cached lists. If a hold begins on stale data, the controller's next recheck
    // reads current data and corrects it.
    if HELD.contains(&(&kind.group, &kind.kind)) && !writer.is_controller() {
        reading = reading.cached();
    }
    let (now, longest_wait, may_begin_a_hold) =
        (SystemTime::now(), server.options.longest_wait, mode == Mode::Repair || !is_held);
    let arrival = Arrival { object: arriving, stored, writer, kinds, now, longest_wait, may_begin_a_hold };
    let mut decision = match decide(&arrival, &reading) {
        Ok(decision) => decision,
        Err(error) if is_held => {
            let denial = format!(
                "{}: the webhook is holding its selector, and could not read its pods to check this request; try again: {error}",
                arrival.object.id
            );
            return Some(Reviewed { denial: Some(inert(&denial)), ..Reviewed::default() });
        }
        Err(error) => {
            let what = format!(
                "{}: let through unchecked, because the webhook could not read the cluster: {error}",
                arrival.object.id
            );
            Decision { problems: vec![Problem::new(Rule::NotCompared, what)], ..Decision::default() }
        }
    };

    if request.dry_run {
        // A dry run only warns about a policy. It is compared with the stored objects, and the rest of its release,
        // which a dry run does not store, may correct the policy.
        for objection in decision.objections.iter_mut().filter(|one| one.risk.harm == Harm::PolicyChanges) {
            objection.risk.is_certain = false;
        }
    }
    let mut spec = Spec::default();
    spec.accept.clone_from(&server.options.accepted);
    let [told, objected] =
        [decision.problems, decision.objections].map(|problems| finding::judge(problems, &spec));
    if acts && objected.is_refused {
        let errors: Vec<_> = objected.findings.iter().filter(|finding| finding.is_error()).collect();
        return Some(Reviewed {
            denial: Some(errors.iter().map(|error| line(error)).collect::<Vec<_>>().join("\n")),
            warnings: errors
                .iter()
                .map(|error| (error.rule, format!("selector-guard: {}", line(error))))
                .collect(),
            ..Reviewed::default()
        });
    }

    let prefix =
        if acts { "selector-guard" } else { "selector-guard would act, but this namespace is set to warn" };
    let findings = told.findings.iter().chain(&objected.findings);
    let warnings = findings.map(|finding| (finding.rule, format!("{prefix}: {}", line(finding))));
    let mut reviewed =
        Reviewed { warnings: warnings.collect(), is_repeated: decision.is_repeated, ..Reviewed::default() };
    if acts {
        reviewed.patch = decision.object.map(|wanted| json_patch::diff(&body, &wanted)).unwrap_or_default();
    }
    Some(reviewed)
}

/// Returns the request's field manager, or else its user name. For a client that names no field manager, the API
/// server derives one from the user agent, but a webhook is not told the user agent.
fn writer_of(request: &Request) -> String {
    let manager = request.options.as_ref().and_then(|options| options.0["fieldManager"].as_str());
    manager.or(request.user_info.username.as_deref()).unwrap_or_default().to_owned()
}

/// Formats a finding as one line for an admission warning or a denial: `[rule] message; notes; help`.
fn line(finding: &Finding) -> String {
    let facts = finding.notes.iter().filter(|(label, _)| !["baseline", "since", ACCEPT_NOTE].contains(label));
    let facts = facts.map(|(label, fact)| format!("{label}: {fact}"));
    let parts: Vec<_> =
        [finding.message.clone()].into_iter().chain(facts).chain(finding.help().map(String::from)).collect();
    inert(&format!("[{}] {}", finding.rule(), parts.join("; ")))
}
