//! Any history of edits, faults and crashes: no Job runs twice, nothing foreign or kept is deleted,
//! and it converges.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::{
    model::{finalizers, refusal},
    world::{Fate, World, and_job, job, job_object, map, set, widget, with},
};
use crate::outcome::{Reason, Verdict};

/// Each name stands for one sort of step.
const NAMES: [&str; 9] = [
    "set", "map", "widget", "both", "job", "seed", "kept", "fixed", "foreign",
];

#[derive(Clone, Debug)]
enum Event {
    /// Adds or changes the step, and makes it the last. The flag is its `wait`.
    Set(&'static str, bool),
    Remove(&'static str),
    /// A call of the executor with these fates, and whether its progress is stored.
    Reconcile(Vec<Fate>, bool),
    Deliver,
    /// Jobs complete, widgets become ready, and deletions end.
    Work,
    /// The TTL of the finished Jobs ends.
    Expire,
    Drift(&'static str),
    Vanish(&'static str),
    Restart,
}

fn event() -> impl Strategy<Value = Event> {
    let name = || prop::sample::select(&NAMES[..]);
    let victim =
        || prop::sample::select(&["map", "widget", "both", "fixed", "member", "member-fixed"][..]);
    let fate = prop_oneof![
        6 => Just(Fate::Served),
        1 => Just(Fate::Refused(refusal(503, "ServiceUnavailable"))),
        2 => Just(Fate::Unanswered),
        1 => Just(Fate::Crash),
    ];
    prop_oneof![
        3 => (name(), any::<bool>()).prop_map(|(name, wait)| Event::Set(name, wait)),
        1 => name().prop_map(Event::Remove),
        14 => (vec(fate, 0..4), prop::bool::weighted(0.8)).prop_map(|(fates, is_stored)| Event::Reconcile(fates, is_stored)),
        3 => Just(Event::Deliver),
        4 => Just(Event::Work),
        2 => Just(Event::Expire),
        1 => victim().prop_map(Event::Drift),
        1 => victim().prop_map(Event::Vanish),
        1 => Just(Event::Restart),
    ]
}

/// No two revisions are the same, so each image is that of one run.
fn step(name: &str, revision: usize) -> Value {
    let image = format!("{name}-{revision}");
    let sized = |step| with(step, "object.spec.size", revision);
    match name {
        "set" => with(set(name), "recreate", true),
        "widget" => sized(widget(name)),
        "both" => and_job(sized(map(name)), &image),
        "job" => job(name, &image),
        "seed" => job_object(name, &image),
        "kept" => with(sized(map(name)), "keep", true),
        "fixed" => with(
            with(sized(map(name)), "object.spec.immutable", revision),
            "recreate",
            true,
        ),
        "foreign" => with(map(name), "onFailed", "StepContinue"),
        _ => sized(map(name)),
    }
}

/// The objects of the step `set`. One of them is new in each revision.
fn members(revision: usize) -> Vec<Value> {
    vec![
        step("member", revision),
        step(&format!("member-{revision}"), revision),
        with(
            step("fixed", revision),
            "object.metadata.name",
            "member-fixed",
        ),
        job_object("member-job", &format!("member-job-{revision}")),
    ]
}

struct History {
    world: World,
    steps: Vec<Value>,
    members: Vec<Value>,
    foreign: Value,
    revision: usize,
}

impl History {
    fn new(names: &[&'static str]) -> Self {
        let mut world = World::new([]);
        world.settings.witness_namespace = Some("default".into());
        let mut history = Self {
            foreign: world.cluster.put(map("foreign")["object"].take()),
            world,
            steps: Vec::new(),
            members: Vec::new(),
            revision: 0,
        };
        for name in names {
            history.play(Event::Set(name, true));
        }
        history
    }

    fn play(&mut self, event: Event) {
        let world = &mut self.world;
        match event {
            Event::Set(name, _) | Event::Remove(name) => {
                self.steps.retain(|step| step["name"] != name);
                self.revision += 1;
                if let Event::Set(_, wait) = event {
                    self.steps
                        .push(with(step(name, self.revision), "wait", wait));
                }
                if name == "set" {
                    self.members = members(self.revision);
                    world.publish(name, &self.members);
                    self.members.retain(|_| matches!(event, Event::Set(..)));
                }
                world.change(self.steps.clone());
            }
            Event::Reconcile(fates, is_stored) => {
                world.fates = fates.into();
                if let Some(outcome) = world.wait(4).call().filter(|_| is_stored) {
                    world.stored = outcome.progress;
                }
                world.fates.clear();
            }
            Event::Deliver => world.cluster.deliver(),
            Event::Work => world
                .end_jobs("Complete")
                .report("widget", "True")
                .cluster
                .collect(),
            Event::Expire => {
                for name in world.cluster.names_of("Job") {
                    if !world.cluster.objects[&name]["status"].is_null() {
                        world.cluster.delete(&name);
                    }
                }
            }
            Event::Drift(name) => world.cluster.edit(name, &json!({ "spec": { "size": -1 } })),
            Event::Vanish(name) => world.cluster.delete(name),
            Event::Restart => world.restart().cluster.collect(),
        }
        let (cluster, runs) = (&self.world.cluster, self.world.runs());
        assert_eq!(
            runs.iter().collect::<BTreeSet<_>>().len(),
            runs.len(),
            "{runs:?}"
        );
        assert_eq!(cluster.objects["foreign"], self.foreign);
        assert!(!cluster.deleted.contains(&"kept".into()));
    }

    /// Lets the world work without faults, until the executor is done.
    fn finish(&mut self, reason: Reason) {
        for _ in 0..10 {
            self.play(Event::Work);
            let outcome = self.world.wait(120).settle();
            if outcome.verdict == Verdict::Done {
                return assert_eq!(outcome.reason, reason);
            }
        }
        unreachable!("it never ends: {:?}", self.world.settle());
    }

    /// The sizes of the objects that are neither kept nor foreign. Jobs have none.
    fn sizes<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeMap<&'a str, &'a Value> {
        let sizes = objects
            .filter_map(|own| Some((own["metadata"]["name"].as_str()?, own["spec"].get("size")?)));
        sizes
            .filter(|(name, _)| !["kept", "foreign", "set-source"].contains(name))
            .collect()
    }
}

fn names() -> impl Strategy<Value = Vec<&'static str>> {
    prop::sample::subsequence(&NAMES[..], 0..=NAMES.len()).prop_shuffle()
}

proptest! {
    #[test]
    fn it_converges_and_is_then_quiet(names in names(), events in vec(event(), 0..80)) {
        let mut history = History::new(&names);
        events.into_iter().chain([Event::Remove("foreign")]).for_each(|event| history.play(event));
        history.finish(Reason::Ready);

        let History { world, steps, members, .. } = &mut history;
        steps.append(members);
        let wanted = History::sizes(steps.iter().map(|step| &step["object"]));
        prop_assert_eq!(History::sizes(world.cluster.objects.values()), wanted);
        for step in steps {
            let template = step.get("jobTemplate").unwrap_or(&step["object"]);
            let image = template["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
            prop_assert!(image.is_none_or(|image| world.runs().contains(&image)), "{:?} never ran", image);
        }
        prop_assert!(world.cluster.objects.values().all(|object| finalizers(object).is_empty()));
        world.requests.clear();
        world.restart().wait(3600).settle();
        prop_assert!(world.requests.is_empty(), "{:?}", world.requests);
    }

    #[test]
    fn a_teardown_leaves_only_what_is_kept_or_foreign(
        names in names(),
        before in vec(event(), 0..50),
        during in vec(event(), 0..40),
        has_pre_delete: bool,
    ) {
        let mut history = History::new(&names);
        for event in before {
            history.play(event);
        }
        history.world.delete(has_pre_delete.then(|| and_job(map("script"), "backup")));
        for event in during.into_iter().filter(|event| !matches!(event, Event::Set(..) | Event::Remove(_))) {
            history.play(event);
        }
        history.finish(Reason::TearingDown);

        let left = history.world.cluster.objects.iter().filter(|(_, own)| own["kind"] != "ControllerRevision");
        let left: Vec<_> = left.map(|(name, _)| name.as_str()).filter(|name| *name != "set-source").collect();
        prop_assert!(left == ["foreign"] || left == ["foreign", "kept"], "{:?}", left);
        prop_assert_eq!(history.world.runs().contains(&"backup"), has_pre_delete);
    }
}
