//! The cases that the maintainers of kstatus test against.

use k8s_openapi::jiff::Timestamp;
use kube::core::DynamicObject;
use serde::Deserialize;
use windlass_health::{Options, Status, readiness};

#[derive(Deserialize)]
struct Case {
    name: String,
    object: DynamicObject,
    expected_status: Status,
    now: Option<Timestamp>,
}

#[test]
#[ignore = "reads the folder named by WINDLASS_OUTSIDE_FIXTURES"]
fn agrees_with_kstatus() {
    let folder = std::env::var("WINDLASS_OUTSIDE_FIXTURES").unwrap();
    let text = std::fs::read_to_string(format!("{folder}/kstatus/cases.json")).unwrap();
    let cases: Vec<Case> = serde_json::from_str(&text).unwrap();
    assert_eq!(cases.len(), 57);
    for case in cases {
        let options = Options::kstatus(case.now.unwrap_or_else(Timestamp::now));
        let answer = readiness(&case.object, &options).unwrap();
        assert_eq!(
            answer.status, case.expected_status,
            "{}: {}",
            case.name, answer.reason
        );
    }
}
