//! The promises, over generated histories of upgrades written in generated styles. The seed is fixed;
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

mod style;
mod truth;
mod world;

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use selector_guard::{Guard, Outcome, Severity};
use serde_json::{Value, json};

use self::style::write;
use self::truth::{Consumer, Pod, consumers, every_pod, matches, name, pods, workloads};
use self::world::{KEYS, World, worlds};
use crate::support::*;

/// Refusing or warning about everything would keep every promise, so how often that happens is bounded.
/// The worlds draw on five values for four keys, which makes workloads collide far more than real ones do.
const MOST_REFUSED: f64 = 0.20;
const MOST_WARNED: f64 = 0.10;

#[derive(Debug, Default)]
struct Tally {
    repaired: u32,
    refused: u32,
    /// Consumers in repaired upgrades, and those of them that are off with a warning that says so.
    consumers: u32,
    warned: u32,
    added_peers: u32,
}

/// What is applied, and other releases' workloads; with `shows_pods`, their Pods too.
fn baseline(world: &World, applied: &[Value], running: &[Pod], style: u8) -> Guard {
    let mut objects = [applied, &world.strangers()].concat();
    for (index, pod) in running.iter().enumerate().filter(|_| world.shows_pods) {
        let hash = index / world::ROLES.len();
        let labels = pod.labels.clone().with("/pod-template-hash", format!("h{hash}"));
        let manifest = pod_of(&pod.workload, &format!("h{hash}"), "").with("/metadata/labels", labels);
        objects.push(
            manifest
                .with("/metadata/name", format!("p{index}"))
                .with("/metadata/namespace", pod.namespace.as_str()),
        );
    }
    let text = if world.shows_pods {
        json!({"kind": "List", "items": objects}).to_string()
    } else {
        write(&objects, style.rotate_left(3))
    };
    Guard::builder().baseline("running", text).build().unwrap()
}

struct Upgrade<'u> {
    world: &'u World,
    applied: &'u [Value],
    render: &'u [Value],
    output: &'u [Value],
    outcome: &'u Outcome,
}

impl Upgrade<'_> {
    fn is_repaired(&self, workload: &str) -> bool {
        let selector = |objects| {
            workloads(objects).find(|one| name(one) == workload).map(|one| &one["spec"]["selector"])
        };
        selector(self.applied).is_some_and(|running| Some(running) != selector(self.render))
    }

    fn is_named(&self, consumer: &str) -> bool {
        let warnings = self.outcome.findings.iter().filter(|finding| finding.severity() > Severity::Info);
        let about_workloads = ["label-overridden", "selector-overlap"];
        warnings
            .filter(|finding| !about_workloads.contains(&finding.rule()))
            .any(|finding| finding.object().is_some_and(|object| object.name == consumer))
    }

    /// Promise 2, for one consumer.
    fn broken_promise(&self, before: &Consumer, rendered: &Consumer, result: &Consumer) -> Option<String> {
        let (running, meant, new) = (pods(self.applied), pods(self.render), pods(self.output));
        let has_target = meant.iter().any(|pod| rendered.selects(pod));
        for (position, (as_rendered, pod)) in meant.iter().zip(&new).enumerate() {
            let (is_meant, old) = (rendered.selects(as_rendered), running.get(position));
            let was_selected = old.is_some_and(|old| before.selects(old));
            if result.selects(pod) != is_meant && (has_target || !was_selected) {
                return Some(format!("2: selects other new pods than as rendered: {pod:?}"));
            }
            // A placement term that moves from `version=1` to `version=2` with its pods leaves the old ones out on purpose.
            let is_only_for_new_pods = |old: &Pod| {
                let asks_for = |consumer: &Consumer, key: &str| {
                    !consumer.alternatives[0].1["matchLabels"][key].is_null()
                };
                rendered.is_placement
                    && KEYS.iter().any(|key| {
                        asks_for(before, key) && asks_for(rendered, key) && old.labels[key] != pod.labels[key]
                    })
            };
            if is_meant
                && was_selected
                && !is_only_for_new_pods(&running[position])
                && self.is_repaired(&pod.workload)
                && !result.selects(&running[position])
            {
                return Some(format!("2: drops the running {old:?}"));
            }
        }
        None
    }

    /// Promise 5, by trying every pod. No warning excuses a breach of it.
    fn hold_to_the_bystanders(&self, before: Option<&Consumer>, rendered: &Consumer, result: &Consumer) {
        if result == rendered {
            return;
        }
        let repaired = [self.applied, self.render]
            .into_iter()
            .flat_map(workloads)
            .filter(|one| self.is_repaired(&name(one)));
        let mut owners: Vec<_> =
            repaired.map(|one| (&one["metadata"]["namespace"], one["spec"]["selector"].clone())).collect();
        let hooks =
            [self.render, self.output].map(|objects| objects.iter().find(|object| object["kind"] == "Pod"));
        for hook in hooks.iter().flatten().filter(|_| hooks[0] != hooks[1]) {
            owners.push((&hook["metadata"]["namespace"], json!({"matchLabels": hook["metadata"]["labels"]})));
        }
        let versions =
            before.into_iter().chain([rendered, result]).flat_map(|consumer| &consumer.alternatives);
        for pod in every_pod(versions.map(|(_, selector)| selector)) {
            let (was, meant, is) =
                (before.map(|before| before.selects(&pod)), rendered.selects(&pod), result.selects(&pod));
            let gains = is && !meant && was != Some(true);
            let loses = !is && meant && was.unwrap_or(rendered.is_policy);
            let is_own = || {
                owners
                    .iter()
                    .any(|(namespace, own)| **namespace == pod.namespace && matches(own, &pod.labels))
            };
            assert!(
                !(gains || loses) || is_own(),
                "5: {before:?} and {rendered:?} became {result:?}, which is wrong for {pod:?}"
            );
        }
        for pod in pods(&self.world.strangers()).iter().filter(|pod| pod.labels["role"].is_null()) {
            assert!(
                !rendered.selects(pod) || result.selects(pod),
                "5: {result:?} drops someone else's {pod:?}"
            );
        }
    }

    fn hold_consumers_to_the_promises(&self, tally: &mut Tally) {
        let (before, after) = (consumers(self.applied), consumers(self.output));
        for (place, rendered) in consumers(self.render) {
            let (before, result) = (before.get(&place), &after[&place]);
            tally.consumers += 1;
            tally.added_peers += u32::from(result.alternatives.len() > rendered.alternatives.len());
            self.hold_to_the_bystanders(before, &rendered, result);
            if let Some(broken) = self.broken_promise(&before.cloned().unwrap_or_default(), &rendered, result)
            {
                assert!(
                    self.is_named(&place.0),
                    "8: no warning names {place:?}, which breaks promise {broken}"
                );
                tally.warned += 1;
            }
        }
    }

    /// The output was applied, the rollout stalled, and the same render comes again.
    fn retry(&self, text: &str, style: u8) {
        let (old_pods, new_pods) = (pods(self.applied), pods(self.output));
        let retried =
            baseline(self.world, self.output, &[old_pods.clone(), new_pods.clone()].concat(), style)
                .repair(text)
                .unwrap();
        let again = objects(
            retried.output.as_ref().unwrap_or_else(|| panic!("a retry is refused: {:?}", errors(&retried))),
        );
        let templates =
            |objects| workloads(objects).map(|workload| &workload["spec"]["template"]).collect::<Vec<_>>();
        assert_eq!(templates(&again), templates(self.output), "4: a retry restarts no pod");
        let (rendered, second) = (consumers(self.render), consumers(&again));
        for (name, first) in consumers(self.output) {
            for ((old, new), meant) in old_pods.iter().zip(&new_pods).zip(pods(self.render)) {
                let was_kept = self.is_repaired(&old.workload)
                    && rendered[&name].selects(&meant)
                    && first.selects(old)
                    && first.selects(new);
                assert!(
                    !was_kept || second[&name].selects(old),
                    "2: on a retry {name:?} goes from {first:?} to {:?}, and drops {old:?}",
                    second[&name]
                );
            }
        }
    }
}

fn hold_bytes_to_the_promises(text: &str, output: &str, style: u8, is_repaired: bool) {
    let marked = |text: &str| {
        text.split('\n').filter(|line| line.contains("# keep")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(marked(output), marked(text), "3: other lines stay");
    assert_eq!(
        output.matches('\r').count(),
        if style & 64 == 0 { 0 } else { output.matches('\n').count() },
        "3: line ends stay"
    );
    assert!(is_repaired || output == text, "3: no repair, no change");
}

/// Each with its rule.
fn errors(outcome: &Outcome) -> Vec<(&str, &str)> {
    let errors = outcome.findings.iter().filter(|finding| finding.severity() == Severity::Error);
    errors.map(|error| (error.rule(), error.message())).collect()
}

fn live_through(world: &World, style: u8, tally: &mut Tally) {
    let mut applied = world.render(0);
    for release in 1..world.release_count() {
        let render = world.render(release);
        let (text, guard) = (write(&render, style), baseline(world, &applied, &pods(&applied), style));
        let outcome = guard.repair(&text).unwrap();
        let Some(repaired) = &outcome.output else {
            let known_damage = ["consumer-conflict", "traffic-gap", "consumer-selects-nothing"];
            let errors = errors(&outcome);
            assert!(errors.iter().all(|(rule, _)| known_damage.contains(rule)), "{errors:?}");
            tally.refused += 1;
            continue;
        };
        let output = objects(repaired);
        assert_eq!(output.iter().map(name).collect::<Vec<_>>(), render.iter().map(name).collect::<Vec<_>>());
        for (running, workload) in workloads(&applied).zip(workloads(&output)) {
            assert_eq!(workload["spec"]["selector"], running["spec"]["selector"], "1: the server accepts it");
            assert!(matches(
                &workload["spec"]["selector"],
                &workload["spec"]["template"]["metadata"]["labels"]
            ));
        }
        let upgrade =
            Upgrade { world, applied: &applied, render: &render, output: &output, outcome: &outcome };
        let is_repaired = workloads(&render).any(|workload| upgrade.is_repaired(&name(workload)));
        hold_bytes_to_the_promises(&text, repaired, style, is_repaired);
        if is_repaired {
            tally.repaired += 1;
            upgrade.hold_consumers_to_the_promises(tally);
            upgrade.retry(&text, style);
            assert_eq!(
                guard.repair(repaired).unwrap().output.as_ref(),
                Some(repaired),
                "4: a second run changes nothing"
            );
        }
        applied = output;
    }
}

#[test]
fn the_promises_hold() {
    let mut config = Config { failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    if std::env::var_os("PROPTEST_RNG_SEED").is_none() {
        (config.rng_seed, config.cases) = (RngSeed::Fixed(1), 600);
    }
    let tally = RefCell::new(Tally::default());
    let verdict = TestRunner::new(config).run(&(worlds(), any::<u8>()), |(world, style)| {
        live_through(&world, style, &mut tally.borrow_mut());
        Ok(())
    });
    verdict.unwrap();
    let tally = tally.into_inner();
    println!("{tally:?}");
    assert!(
        f64::from(tally.refused) <= MOST_REFUSED * f64::from(tally.refused + tally.repaired),
        "{tally:?}"
    );
    assert!(f64::from(tally.warned) <= MOST_WARNED * f64::from(tally.consumers), "{tally:?}");
    assert!(tally.refused > 0 && tally.added_peers > 0, "the worlds have become too easy: {tally:?}");
}
