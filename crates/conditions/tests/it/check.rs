use windlass_conditions::{Checker, MAX_MESSAGE_BYTES, Phase, READY, STALLED, Update, Violation};

use crate::list;

fn current(update: Update) -> Update {
    update.observed_generation(Some(2))
}

#[test]
fn each_rule_can_fail_alone() {
    let ready = current(Update::ready(true, "Up"));
    let waiting = current(Update::ready(false, "Waiting").message("for a disk"));
    let checker = Checker::new(Some(2), Some(2));
    for (updates, expected) in [
        (vec![], Violation::NoReady),
        (
            vec![Update::ready(true, "Up")],
            Violation::Outdated(READY.into()),
        ),
        (
            vec![current(Update::ready(true, "all good"))],
            Violation::Incomplete(READY.into()),
        ),
        (
            vec![waiting.restated(READY, Phase::Failed)],
            Violation::Incomplete(READY.into()),
        ),
        (
            vec![current(Update::ready(false, "Down"))],
            Violation::Unexplained(READY.into()),
        ),
        (
            vec![waiting.clone(), ready.restated(STALLED, true)],
            Violation::Unexplained(STALLED.into()),
        ),
        (
            vec![ready.clone(), waiting.restated(STALLED, false)],
            Violation::StalledNotTrue,
        ),
        (
            vec![ready.clone(), waiting.restated(STALLED, true)],
            Violation::ReadyAndStalled,
        ),
    ] {
        assert_eq!(checker.check(&list(updates)), [expected]);
    }

    let mut good = list([ready]);
    assert_eq!(checker.check(&good), []);
    assert_eq!(
        Checker::new(Some(3), Some(2)).check(&good),
        [Violation::GenerationNotObserved]
    );
    assert_eq!(
        checker.check(&[good[0].clone(), good[0].clone()]),
        [Violation::Duplicate(READY.into())]
    );
    good[0].message = "x".repeat(MAX_MESSAGE_BYTES + 1);
    assert_eq!(checker.check(&good), [Violation::LongMessage(READY.into())]);
}

#[test]
fn a_kind_may_opt_into_serving_while_stalled() {
    let stalled = current(Update::new(STALLED, true, "Invalid").message("fix it"));
    let conditions = list([current(Update::ready(true, "Up")), stalled]);
    assert_eq!(
        Checker::new(Some(2), Some(2))
            .may_serve_while_stalled()
            .check(&conditions),
        []
    );
}
