//! The promises, over generated histories of upgrades written in generated styles. The seed is fixed;
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

mod gaps;
mod style;
mod truth;
mod upgrade;
mod world;

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use selector_guard::{Guard, GuardBuilder, Outcome, Severity};
use serde_json::{Value, json};

use self::style::write;
use self::truth::{Pod, matches, name, pods, workloads};
use self::upgrade::Upgrade;
use self::world::{World, worlds};
use crate::support::*;

/// Refusing or warning about everything would keep every promise, so how often that happens is bounded.
/// The worlds draw on five values for four keys, which makes workloads collide far more than real ones do.
const MOST_REFUSED: f64 = 0.20;
const MOST_WARNED: f64 = 0.10;

#[derive(Debug, Default)]
struct Tally {
    repaired: u32,
    refused: u32,
    /// Refusals after which `--accept '*'` gives an output that breaks no promise for any pod of the world.
    needless: u32,
    /// The Services, PodDisruptionBudgets, policies and spread constraints in the repaired upgrades.
    consumers: u32,
    /// Those of them that miss running pods because no selector could keep them, or that may take in a pod which gets
    /// `role` at run time. Each must have a warning that says so.
    warned: u32,
    added_peers: u32,
}

/// What is applied, and other releases' workloads; with `shows_pods`, their Pods too.
fn baseline(world: &World, applied: &[Value], running: &[Pod], style: u8) -> GuardBuilder {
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
    Guard::builder().baseline("running", text)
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
        let (authored, render) = (world.authored(release), world.render(release));
        let text = write(&render, style);
        let guard = baseline(world, &applied, &pods(&applied), style).build().unwrap();
        let outcome = guard.repair(&text).unwrap();
        let Some(repaired) = &outcome.output else {
            let known_damage = ["consumer-conflict", "traffic-gap", "consumer-selects-nothing"];
            let errors = errors(&outcome);
            assert!(
                errors.iter().all(|(rule, _)| known_damage.contains(rule)),
                "{errors:?}\nrunning: {}\nrendered: {}",
                Value::from([applied, world.strangers()].concat()),
                Value::from(render)
            );
            tally.refused += 1;
            let accepting = baseline(world, &applied, &pods(&applied), style)
                .config(config(json!({"accept": ["*"]})).to_string());
            let outcome = accepting.build().unwrap().repair(&text).unwrap();
            let output = objects(outcome.output.as_ref().unwrap());
            let upgrade = Upgrade {
                world,
                applied: &applied,
                authored: &authored,
                render: &render,
                output: &output,
                outcome: &outcome,
            };
            if upgrade.breaches(&mut Tally::default()).is_empty() && !upgrade.takes_in_a_running_pod() {
                tally.needless += 1;
                println!("needless: {errors:?}\n{}", upgrade.inputs());
            }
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
        let upgrade = Upgrade {
            world,
            applied: &applied,
            authored: &authored,
            render: &render,
            output: &output,
            outcome: &outcome,
        };
        let is_repaired = workloads(&render).any(|workload| upgrade.is_repaired(&name(workload)));
        hold_bytes_to_the_promises(&text, repaired, style, is_repaired);
        if is_repaired {
            tally.repaired += 1;
            let breaches = upgrade.breaches(tally);
            assert!(breaches.is_empty(), "{breaches:?}\n{}", upgrade.inputs());
            upgrade.retry(&text, style);
            assert_eq!(
                guard.repair(repaired).unwrap().output.as_ref(),
                Some(repaired),
                "4: a second run changes nothing\n{}",
                upgrade.inputs()
            );
        }
        applied = output;
    }
}

#[test]
fn the_promises_hold() {
    let mut config = Config { failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    if std::env::var_os("PROPTEST_RNG_SEED").is_none() {
        (config.rng_seed, config.cases) = (RngSeed::Fixed(1), 250);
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
