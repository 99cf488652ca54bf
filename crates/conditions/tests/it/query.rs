use windlass_conditions::{Phase, Status, Update, all_of, any_of, first_failing, summarize};

use crate::{Standard, list};

fn sample() -> Vec<Standard> {
    list([
        Update::new("Up", true, "Fine"),
        Update::new("Open", Status::Unknown, "Waiting").message("for a disk"),
        Update::new("Down", false, "Broken").message("no disk"),
        Update::new("Built", Phase::Complete, "all steps complete"),
        Update::new("Tested", Phase::Failed, "step lint failed"),
    ])
}

#[test]
fn an_absent_condition_matches_no_status() {
    let conditions = sample();
    assert!(all_of(&conditions, &["Up"], Status::True));
    assert!(!all_of(&conditions, &["Up", "Absent"], Status::True));
    assert!(any_of(&conditions, &["Absent", "Down"], Status::False));
    assert!(!any_of(&conditions, &["Absent", "Up"], Status::Unknown));
}

#[test]
fn the_first_failure_follows_the_order_asked_for() {
    let conditions = sample();
    let reason = |types: &[&str]| first_failing(&conditions, types).map(|c| c.reason.as_str());
    assert_eq!(reason(&["Up", "Tested", "Down"]), Some("step lint failed"));
    assert_eq!(reason(&["Open", "Down", "Tested"]), Some("Broken"));
    assert_eq!(reason(&["Up", "Open", "Absent"]), None);
}

#[test]
fn a_summary_prefers_a_failure_to_a_wait() {
    let conditions = sample();
    let unknown = |reason, message| Update::ready(Status::Unknown, reason).message(message);
    for (types, expected) in [
        (["Up", "Built"], Update::ready(true, "Ready")),
        (["Up", "Open"], unknown("Waiting", "for a disk")),
        (
            ["Absent", "Open"],
            unknown("Progressing", "Absent isn't reported yet"),
        ),
        (
            ["Open", "Down"],
            Update::ready(false, "Broken").message("no disk"),
        ),
        (
            ["Up", "Tested"],
            Update::ready(false, "Failed").message("Tested: step lint failed"),
        ),
    ] {
        assert_eq!(summarize(&conditions, &types), expected, "{types:?}");
    }
}
