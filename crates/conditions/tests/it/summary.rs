use windlass_conditions::{
    Checker,
    EventType::{Normal, Warning},
    READY, STALLED, Status, Summary, Update, get, is_true, status_of,
};

use crate::{at, list};

#[test]
fn only_new_trouble_and_new_readiness_get_an_event() {
    let mut conditions = list([]);
    let degraded = Summary::waiting("Degraded", "1 of 2 pods").warning_if(true);
    for (summary, generation, event) in [
        (Summary::waiting("Progressing", "0 of 2"), 1, None),
        (Summary::stalled("Progressing", "0 of 2"), 1, Some(Warning)),
        (Summary::stalled("Progressing", "1 of 2"), 1, None),
        (Summary::stalled("JobFailed", "code 3"), 1, Some(Warning)),
        (Summary::ready("Ready", "done"), 1, Some(Normal)),
        (Summary::ready("Ready", "done"), 1, None),
        (Summary::ready("Ready", "done"), 2, Some(Normal)),
        (degraded.clone(), 2, Some(Warning)),
        (degraded, 2, None),
    ] {
        let generation = Some(generation);
        let found = summary.event_after(&conditions, generation);
        assert_eq!(found, event, "{summary:?}");
        summary.write(&mut conditions, generation, at(1));
        assert_eq!(Checker::new(generation, generation).check(&conditions), []);
        assert_eq!(Summary::read(&conditions), Some(summary.warning_if(false)));
    }
}

#[test]
fn ready_follows_the_main_condition_unless_it_is_given() {
    let mut conditions = list([]);
    let filling = Summary::of("Settled", Status::Unknown, "Filling", "1 of 2");
    filling.write(&mut conditions, Some(1), at(1));
    assert_eq!(status_of(&conditions, "Settled"), Some(Status::Unknown));
    assert_eq!(status_of(&conditions, READY), Some(Status::False));

    let serving = Update::ready(true, "Serving");
    let stuck = filling.stalled_if(true).with_ready(serving.clone());
    stuck.write(&mut conditions, Some(1), at(2));
    assert!(is_true(&conditions, READY));
    assert_eq!(get(&conditions, STALLED).unwrap().reason, "Filling");

    let settled = Summary::of("Settled", true, "Full", "2 of 2");
    assert_eq!(settled.event_after(&conditions, Some(1)), Some(Normal));
    let settled = settled.with_ready(serving);
    assert_eq!(settled.event_after(&conditions, Some(1)), None);
}
