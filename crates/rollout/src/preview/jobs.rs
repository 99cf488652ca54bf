//! Whether evictions would make a Job fail for good.

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::ResourceExt;

/// The failures so far of a pod's index, in a Job with `backoffLimitPerIndex`.
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";

/// Why the Job fails, if it does once this pod and `earlier` others have been evicted.
pub(super) fn failure(job: &Job, pod: &Pod, earlier: i32) -> Option<String> {
    let (spec, name) = (job.spec.as_ref()?, job.name_any());
    let mut rules = spec
        .pod_failure_policy
        .iter()
        .flat_map(|policy| &policy.rules);
    let on_eviction = rules.find(|rule| {
        let mut patterns = rule.on_pod_conditions.iter().flatten();
        patterns.any(|pattern| pattern.type_ == "DisruptionTarget")
    });
    match on_eviction.map(|rule| &*rule.action) {
        Some("Ignore") => return None,
        Some("FailJob" | "FailIndex") => {
            return Some(format!("Job {name} fails, as its podFailurePolicy says"));
        }
        _ => {}
    }
    let (field, limit, failed) = if let Some(limit) = spec.backoff_limit_per_index {
        let failed = pod.annotations().get(INDEX_FAILURES);
        (
            "backoffLimitPerIndex",
            limit,
            failed.and_then(|count| count.parse().ok()).unwrap_or(0),
        )
    } else {
        let failed = job.status.as_ref().and_then(|status| status.failed);
        (
            "backoffLimit",
            spec.backoff_limit?,
            failed.unwrap_or(0).saturating_add(earlier),
        )
    };
    (failed >= limit)
        .then(|| format!("Job {name} fails, since this exceeds its {field} of {limit}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_job_is_lost_when_an_eviction_is_one_failure_too_many() {
        let policy = |action| json!({ "rules": [{ "action": action, "onPodConditions": [{ "type": "DisruptionTarget" }] }] });
        for (spec, earlier, is_lost) in [
            (json!({ "backoffLimit": 1 }), 0, true),
            (json!({ "backoffLimit": 2 }), 0, false),
            (json!({ "backoffLimit": 2 }), 1, true),
            (
                json!({ "backoffLimit": 0, "podFailurePolicy": policy("Ignore") }),
                0,
                false,
            ),
            (
                json!({ "backoffLimit": 6, "podFailurePolicy": policy("FailJob") }),
                0,
                true,
            ),
            (
                json!({ "backoffLimit": 6, "backoffLimitPerIndex": 0 }),
                0,
                true,
            ),
            (json!({ "backoffLimitPerIndex": 1 }), 5, false),
        ] {
            let job = from_value(json!({ "spec": spec, "status": { "failed": 1 } })).unwrap();
            assert_eq!(
                failure(&job, &Pod::default(), earlier).is_some(),
                is_lost,
                "{spec}"
            );
        }
    }
}
