//! A property test of holds. It plays seeded random histories of one Service and its workloads, with releases,
//! rollouts and different clients, and checks the four rules at the top of `state` after each request to the Service.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::model::testing::labels;
use crate::model::{HoldMark, Labels, Object, PinMark, Selector};
use crate::webhook::decision::testing::*;
use crate::webhook::decision::{CONTROLLER, PATCH_IN_FLIGHT};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const WORKLOADS: [&str; 2] = ["web", "canary"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Client {
    ServerSideApply,
    KubectlApply,
    Helm3,
    /// An operator reads the object, sets the selector, and writes the whole object back.
    Operator,
}

/// One version of a release: the labels in its workloads' selectors, and its other pod labels. The release's Service
/// selects on both.
type Version = (&'static str, &'static str);

/// One step of a history. A rollback needs no step of its own, since it is a release of an earlier version. A stalled
/// rollout is a history with no `NewPodIsReady`.
#[derive(Clone, Debug)]
enum HistoryStep {
    /// Applies the Service and then the workloads. The flag says whether the controller rechecks in between.
    Release(Version, bool),
    SomebodyAnnotates,
    NewPodStarts(usize),
    NewPodIsReady(usize),
    OldPodsEnd(usize),
    JobStarts,
    JobEnds,
    /// This also stands for a restart of the webhook, which keeps no state but the marks on the objects.
    ControllerRechecks,
    TimePasses,
    SetToWarn,
}

struct History {
    shop: Shop,
    client: Client,
    version: Version,
    workloads: usize,
    /// Counts the releases, so that the pods of each release get a name of their own.
    revision: usize,
    /// The Service's selector in the last manifest, which is what it would have with no webhook.
    manifest: Labels,
    was_ever_pinned: bool,
    /// True once a Helm 3 release has left the webhook unable to know the manifest's selector. The Service may then
    /// end on another selector than the manifest's, but must still have pods.
    was_ambiguous: bool,
    /// True if the client sent no request for the Service in the last release, because it saw nothing to patch.
    has_sent_nothing: bool,
}

fn pod_labels((own, more): Version) -> String {
    format!("{own},{more}")
}

impl History {
    fn new(client: Client, workloads: usize) -> Self {
        let mut shop = Shop::running("app=web", "tier=a");
        shop.objects.clear();
        let version = ("app=web", "tier=a");
        let mut history = Self {
            shop,
            client,
            version,
            workloads,
            revision: 0,
            manifest: Labels::new(),
            was_ever_pinned: false,
            was_ambiguous: false,
            has_sent_nothing: false,
        };
        history.take(&HistoryStep::Release(version, false));
        history.finish_rollouts();
        history
    }

    fn service(&self) -> &Object {
        self.shop.get("Service", "web")
    }

    fn stored(&self) -> Selector {
        crate::model::labels::read(&self.service().field("spec.selector")).unwrap().into()
    }

    fn asked(&self) -> Selector {
        HoldMark::of(self.service()).map_or_else(|| self.stored(), |mark| mark.asked)
    }

    /// Sends the Service with the `wanted` selector, in the form that a webhook sees after the API server has applied
    /// this client's request.
    fn send_service(&mut self, wanted: Labels) {
        let stored = self.shop.objects.iter().find(|object| object.id.kind == "Service");
        let mut body = stored.map_or_else(|| service(""), Object::body);
        let (manager, operation) = match self.client {
            Client::ServerSideApply => ("flux", "Apply"),
            Client::KubectlApply => ("kubectl-client-side-apply", "Update"),
            Client::Helm3 => ("helm", "Update"),
            Client::Operator => ("operator", "Update"),
        };
        if matches!(self.client, Client::KubectlApply | Client::Helm3) {
            let mut patch = json!(wanted);
            for key in self.manifest.keys().filter(|key| !wanted.contains_key(*key)) {
                patch[key] = Value::Null;
            }
            json_patch::merge(&mut body["spec"]["selector"], &patch);
        } else {
            body["spec"]["selector"] = json!(wanted);
        }
        if self.client == Client::KubectlApply {
            body["metadata"]["annotations"][LAST_APPLIED] =
                json!({"spec": {"selector": wanted}}).to_string().into();
        }
        let fields = json!({"f:spec": {"f:selector": {}, "f:ports": {}}});
        body["metadata"]["managedFields"] =
            json!([{"manager": manager, "operation": operation, "fieldsV1": fields}]);
        // Helm 3 sends no request where it sees nothing to patch, as when it rolls back a Service that is held.
        let is_unchanged = stored.is_some_and(|stored| stored.field("spec") == body["spec"]);
        let drops_a_key = self.manifest.keys().any(|key| !wanted.contains_key(key));
        self.has_sent_nothing = self.client == Client::Helm3 && is_unchanged && !drops_a_key;
        if !self.has_sent_nothing && self.shop.send(manager, body.clone()).contains(&"request-unclear") {
            self.shop.now += PATCH_IN_FLIGHT;
            assert!(!self.shop.send(manager, body).contains(&"request-unclear"), "it can never be sent");
        }
        self.manifest = wanted;
    }

    fn pods_of(&self, workload: &str) -> Vec<&Object> {
        let is_its = |pod: &&Object| pod.id.kind == "Pod" && pod.id.name.starts_with(workload);
        self.shop.objects.iter().filter(is_its).collect()
    }

    fn ready_pods(&self, selector: &Selector) -> Vec<String> {
        let pods = WORKLOADS.iter().flat_map(|workload| self.pods_of(workload));
        let serves = |pod: &&Object| {
            pod.field("status.conditions")[0]["status"] == "True" && selector.matches(&pod.labels())
        };
        pods.filter(serves).map(|pod| pod.id.name.clone()).collect()
    }

    fn take(&mut self, step: &HistoryStep) {
        let workload = |number: &usize| WORKLOADS[number % self.workloads];
        let newest = |workload: &str| format!("{workload}{}", self.revision);
        match step {
            HistoryStep::Release(version, is_rechecked) => {
                // With no webhook to pin it, the API server would refuse another selector.
                let running =
                    || Selector::read(&self.shop.get("Deployment", "web").field("spec.selector")).unwrap();
                if self.shop.is_set_to_warn
                    && !running()
                        .match_labels
                        .iter()
                        .filter(|(key, _)| *key != "part")
                        .eq(labels(version.0).iter())
                {
                    return;
                }
                (self.version, self.revision) = (*version, self.revision + 1);
                self.checked(step, |history| history.send_service(labels(&pod_labels(*version))));
                if *is_rechecked {
                    self.take(&HistoryStep::ControllerRechecks);
                }
                for name in &WORKLOADS[..self.workloads] {
                    self.shop.apply(deployment(name, &format!("{},part={name}", version.0), version.1));
                    self.was_ever_pinned |= PinMark::of(self.shop.get("Deployment", name)).is_some();
                }
            }
            HistoryStep::SomebodyAnnotates => self.checked(step, |history| {
                let mut body = history.service().body();
                body["metadata"]["annotations"]["note"] =
                    format!("{}.", history.service().annotation("note").unwrap_or("")).into();
                history.shop.send("kubectl-annotate", body);
            }),
            HistoryStep::ControllerRechecks => self.checked(step, |history| {
                history.shop.send(CONTROLLER, history.service().body());
            }),
            HistoryStep::NewPodStarts(number) | HistoryStep::NewPodIsReady(number) => {
                let (name, is_ready) =
                    (newest(workload(number)), matches!(step, HistoryStep::NewPodIsReady(_)));
                if !self.ready_pods(&Selector::default()).contains(&name) {
                    self.shop.start_pod(workload(number), &name, is_ready);
                }
            }
            HistoryStep::OldPodsEnd(number) => {
                let (workload, name) = (workload(number), newest(workload(number)));
                if self.ready_pods(&Selector::default()).contains(&name) {
                    self.shop.objects.retain(|pod| {
                        pod.id.kind != "Pod" || !pod.id.name.starts_with(workload) || pod.id.name == name
                    });
                }
            }
            HistoryStep::JobStarts => {
                let mut pod = manifest("v1", "Pod", "job", json!({}));
                pod["metadata"]["labels"] = json!(labels(&pod_labels(self.version)));
                pod["metadata"]["ownerReferences"] =
                    json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "seed", "controller": true}]);
                pod["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
                self.shop.store(&pod);
            }
            HistoryStep::JobEnds => self.shop.end_pod("job"),
            HistoryStep::TimePasses => self.shop.now += WAIT,
            HistoryStep::SetToWarn => self.shop.is_set_to_warn = true,
        }
    }

    /// Sends one request to the Service, and checks the four rules at the top of `state`.
    fn checked(&mut self, step: &HistoryStep, request: impl FnOnce(&mut Self)) {
        if self.shop.objects.is_empty() {
            return request(self);
        }
        let (stored, asked, mark) = (self.stored(), self.asked(), HoldMark::of(self.service()));
        request(self);
        let now = HoldMark::of(self.service());
        let is_release = matches!(step, HistoryStep::Release(..));

        if !is_release {
            // After a rollback that Helm 3 has not sent, the workload's own rollback is what ends the hold.
            let is_rolled_back = self.was_ambiguous && self.asked() == stored;
            assert!(self.asked() == asked || is_rolled_back, "rule 1: {step:?} changed what was asked for");
        } else if self.asked().match_labels != self.manifest {
            // Helm 3 merges its manifest into the held selector, and leaves no copy to say which keys were its own.
            let read = self.asked().match_labels;
            let mut differing = read
                .keys()
                .chain(self.manifest.keys())
                .filter(|key| read.get(*key) != self.manifest.get(*key));
            let is_ambiguous =
                self.client == Client::Helm3 && differing.all(|key| stored.match_labels.contains_key(key));
            assert!(
                is_ambiguous || self.has_sent_nothing,
                "rule 1: {} was read for {:?}",
                self.asked(),
                self.manifest
            );
            self.was_ambiguous = true;
        }

        let strangers = Labels::from_iter([("tier".to_owned(), "a".to_owned())]);
        assert!(
            self.stored().requires_a_label() && !self.stored().matches(&strangers),
            "rule 2: {} is too wide",
            self.stored()
        );
        match &now {
            Some(now) if now.follows.is_empty() => {
                assert_eq!(now.held, stored, "rule 2: it waits on another selector")
            }
            Some(now) => {
                let templates =
                    now.follows.iter().map(|name| self.shop.get("Deployment", &name["Deployment/".len()..]));
                let added = now.held.retaining(|term| !now.asked.implies(term));
                let is_translated =
                    templates.filter_map(Object::pod_labels).all(|labels| added.matches(&labels));
                assert!(is_translated || now.held == stored, "rule 2: {} is a mix", now.held);
            }
            None => {}
        }

        let is_overdue =
            |mark: &HoldMark| humantime::parse_rfc3339(&mark.since).unwrap() + WAIT <= self.shop.now;
        if !is_release && let Some(mark) = mark {
            let (had, has) = (self.ready_pods(&stored), self.ready_pods(&self.stored()));
            assert!(
                had.is_empty() || !has.is_empty(),
                "rule 3: {stored} became {}, which has no pod",
                self.stored()
            );
            let kept = had.iter().all(|pod| has.contains(pod));
            assert!(
                mark.follows.is_empty() || is_overdue(&mark) || kept,
                "rule 3: {stored} became {}, and lost pods",
                self.stored()
            );
        }

        let is_switch = is_release && self.asked() != asked && !self.ready_pods(&self.asked()).is_empty();
        assert!(
            !is_switch || self.was_ever_pinned || now.is_none(),
            "rule 4: a switch to ready pods is held"
        );
    }

    fn finish_rollouts(&mut self) {
        for number in 0..self.workloads {
            self.take(&HistoryStep::NewPodIsReady(number));
            self.take(&HistoryStep::OldPodsEnd(number));
        }
        self.take(&HistoryStep::ControllerRechecks);
    }
}

fn steps(selectors: &'static [&'static str]) -> impl Strategy<Value = Vec<HistoryStep>> {
    let version = (prop::sample::select(selectors), prop::sample::select(&["", "tier=a", "tier=b"][..]));
    let step = prop_oneof![
        5 => (version, any::<bool>()).prop_map(|(version, is_rechecked)| HistoryStep::Release(version, is_rechecked)),
        2 => Just(HistoryStep::SomebodyAnnotates),
        2 => (0..2_usize).prop_map(HistoryStep::NewPodStarts),
        4 => (0..2_usize).prop_map(HistoryStep::NewPodIsReady),
        4 => (0..2_usize).prop_map(HistoryStep::OldPodsEnd),
        2 => Just(HistoryStep::JobStarts),
        1 => Just(HistoryStep::JobEnds),
        8 => Just(HistoryStep::ControllerRechecks),
        2 => Just(HistoryStep::TimePasses),
        1 => Just(HistoryStep::SetToWarn),
    ];
    prop::collection::vec(step, 1..25)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_rules_hold_after_every_step(
        client in prop::sample::select(&[Client::ServerSideApply, Client::KubectlApply, Client::Helm3, Client::Operator][..]),
        workloads in 1..=2_usize,
        steps in prop_oneof![steps(&["app=web"]), steps(&["app=web", "app=shop", "name=web", "app=web,team=a"])],
    ) {
        let mut history = History::new(client, workloads);
        for step in &steps {
            history.take(step);
        }
        history.finish_rollouts();

        let was_warned = history.shop.is_set_to_warn || history.shop.said.contains(&"consumer-conflict");
        prop_assert!(was_warned || !history.ready_pods(&history.stored()).is_empty());
        if !history.was_ever_pinned && !history.was_ambiguous {
            prop_assert_eq!(history.stored(), history.manifest.clone().into(), "with no pin, it ends as with no webhook");
            prop_assert!(HoldMark::of(history.service()).is_none());
        }
    }
}
