//! The cases that the maintainers of kstatus and of Argo CD test against.

use flate2::read::GzDecoder;
use k8s_openapi::jiff::Timestamp;
use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::Value;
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

#[derive(Deserialize)]
struct ArgoCase {
    case: String,
    expected: String,
    object: Value,
}

/// The percentages of unready objects that pass, and of healthy ones that wait.
fn errors(title: &str, cases: &[ArgoCase], options: impl Fn(&Value) -> Options) -> (f64, f64) {
    let (mut wrong, mut all) = ([0_u32; 2], [0_u32; 2]);
    for ArgoCase {
        case,
        expected,
        object,
    } in cases
    {
        let answer = readiness(object, &options(object)).unwrap();
        let is_healthy = expected == "Healthy";
        all[usize::from(is_healthy)] += 1;
        if answer.is_current() != is_healthy {
            wrong[usize::from(is_healthy)] += 1;
            println!("{title}: {case} is {expected}, but {}", answer.reason);
        }
    }
    assert_eq!(all, [345, 177]);
    println!(
        "{title}: {} of 345 unready pass, {} of 177 healthy wait",
        wrong[0], wrong[1]
    );
    let percent = |at: usize| 100.0 * f64::from(wrong[at]) / f64::from(all[at]);
    (percent(0), percent(1))
}

#[test]
#[ignore = "reads the folder named by WINDLASS_OUTSIDE_FIXTURES"]
fn mostly_agrees_with_argo_cd() {
    let folder = std::env::var("WINDLASS_OUTSIDE_FIXTURES").unwrap();
    let file = std::fs::File::open(format!("{folder}/argo-cd/health.json.gz")).unwrap();
    let cases: Vec<ArgoCase> = serde_json::from_reader(GzDecoder::new(file)).unwrap();
    let strict = || Options::strict(Timestamp::now());

    let (pass, wait) = errors("with the table", &cases, |_| strict());
    assert!(pass <= 10.0 && wait <= 6.0);

    // In another group, no kind is known.
    let disguised = |object: &Value| strict().kind("example.com", object["kind"].as_str().unwrap());
    let (pass, wait) = errors("general rules", &cases, disguised);
    assert!(pass <= 10.0 && wait <= 6.0);
}
