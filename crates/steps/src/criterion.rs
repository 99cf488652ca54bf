//! A step's `readyWhen`. No I/O.

use kube::api::DynamicObject;
use serde_json::{Value, json};
use windlass_api::steps::ReadyWhen;
use windlass_health::is_outdated;

use crate::{
    outcome::Verdict,
    path::{FieldPath, as_text},
};

pub(crate) enum Criterion {
    Condition {
        type_: String,
        status: String,
    },
    Field {
        path: FieldPath,
        value: Option<String>,
    },
}

impl Criterion {
    pub(crate) fn new(ready_when: &ReadyWhen) -> Result<Self, String> {
        match (&ready_when.condition, &ready_when.json_path) {
            (Some(type_), None) => Ok(Self::Condition {
                type_: type_.clone(),
                status: ready_when.status.clone().unwrap_or_else(|| "True".into()),
            }),
            (None, Some(path)) => {
                let path = path
                    .parse()
                    .map_err(|error| format!("readyWhen.jsonPath: {error}"))?;
                Ok(Self::Field {
                    path,
                    value: ready_when.value.clone(),
                })
            }
            _ => Err("readyWhen needs either a condition or a jsonPath".into()),
        }
    }

    pub(crate) fn judge(&self, object: &DynamicObject, is_secret: bool) -> Verdict {
        let (whole, generation) = (json!(object), object.metadata.generation);
        let is_old = |part: &Value| generation.is_some_and(|latest| is_outdated(part, latest));
        let status = &whole["status"];
        let (field, actual, expected, is_about_old_spec) = match self {
            Self::Condition {
                type_,
                status: expected,
            } => {
                let mut conditions = status["conditions"].as_array().into_iter().flatten();
                let condition = conditions.find(|condition| condition["type"] == *type_);
                let actual = condition.map(|condition| as_text(&condition["status"]));
                (
                    format!("condition {type_}"),
                    actual,
                    Some(expected),
                    condition.is_some_and(is_old),
                )
            }
            Self::Field { path, value } => {
                let fields = whole.as_object();
                let actual = fields.and_then(|fields| path.get(fields)).map(as_text);
                let is_old = fields.is_some_and(|fields| path.trail(fields).any(is_old));
                (path.to_string(), actual, value.as_ref(), is_old)
            }
        };
        if is_about_old_spec || is_old(status) {
            return Verdict::Waiting("its controller hasn't seen the latest change".into());
        }
        // As with `kubectl wait`, a condition's `true` means `True`.
        let ignores_case = matches!(self, Self::Condition { .. });
        Verdict::Waiting(match (actual, expected) {
            (None, _) => format!("{field} isn't set"),
            (Some(_), None) => return Verdict::Done,
            (Some(actual), Some(expected))
                if actual == *expected
                    || (ignores_case && actual.eq_ignore_ascii_case(expected)) =>
            {
                return Verdict::Done;
            }
            (Some(_), Some(_)) if is_secret => format!("{field} has another value"),
            (Some(actual), Some(expected)) => {
                format!("{field} is {actual:?}, and not {expected:?}")
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use windlass_health::{Options, readiness};

    use super::*;

    #[test]
    fn every_criterion_agrees_with_the_built_in_judgement_on_what_is_out_of_date() {
        let by_path = ".status.conditions[?(@.type==\"Ready\")].status";
        for (of_status, of_condition, is_ready) in [
            (json!(2), json!(2), true),
            (json!("2"), json!(null), true),
            (json!("5f7c"), json!(null), true),
            (json!(1), json!(2), false),
            (json!("1"), json!(null), false),
            (json!(3), json!(null), false),
            (json!(2), json!(1), false),
            (json!(null), json!("1"), false),
        ] {
            let condition =
                json!({ "type": "Ready", "status": "True", "observedGeneration": of_condition });
            let status = json!({ "observedGeneration": of_status, "conditions": [condition] });
            let object: DynamicObject = serde_json::from_value(json!({
                "apiVersion": "example.com/v1", "kind": "Widget", "metadata": { "generation": 2 }, "status": status,
            }))
            .unwrap();
            let built_in = readiness(&object, &Options::strict(Timestamp::UNIX_EPOCH)).unwrap();
            assert_eq!(built_in.is_current(), is_ready, "{status}");
            for ready_when in [
                ReadyWhen::condition("Ready", "true"),
                ReadyWhen::field(by_path, "True"),
            ] {
                let verdict = Criterion::new(&ready_when).unwrap().judge(&object, false);
                assert_eq!(
                    verdict == Verdict::Done,
                    is_ready,
                    "{ready_when:?} on {status}"
                );
            }
        }
    }
}
