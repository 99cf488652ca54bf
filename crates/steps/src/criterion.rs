//! A step's `readyWhen` and `failedWhen`. No I/O.

use std::sync::Arc;

use kube::api::DynamicObject;
use serde_json::Value;
use windlass_api::steps::{ReadyWhen, Step};
use windlass_health::is_outdated;

use crate::{
    cached::as_stored,
    expression::{Expression, Expressions, Truth},
    outcome::Verdict,
    path::{FieldPath, as_text},
};

const OUTDATED: &str = "its controller hasn't seen the latest change";

pub(crate) struct Criteria {
    ready: Option<Criterion>,
    failed: Option<Arc<Expression>>,
}

enum Criterion {
    Condition {
        type_: String,
        status: String,
    },
    Field {
        path: FieldPath,
        value: Option<String>,
    },
    Expression(Arc<Expression>),
}

/// The object that is judged.
struct Subject<'a> {
    whole: Value,
    generation: Option<i64>,
    is_secret: bool,
    /// What expressions have cost.
    cost: &'a mut u64,
}

impl Criteria {
    pub(crate) fn new(step: &Step, expressions: &mut Expressions) -> Result<Self, String> {
        let ready = step.ready_when.as_ref();
        let ready = ready
            .map(|own| Criterion::new(own, expressions))
            .transpose()?;
        let failed = (step.failed_when.as_ref()).map(|own| expressions.parse(&own.expression));
        let failed = failed.transpose();
        let failed = failed.map_err(|why| format!("failedWhen.expression: {why}"))?;
        Ok(Self { ready, failed })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ready.is_none() && self.failed.is_none()
    }

    /// `None` leaves the object to the built-in judgement. What expressions cost is added to `cost`.
    pub(crate) fn judge(
        &self,
        object: &DynamicObject,
        is_secret: bool,
        cost: &mut u64,
    ) -> Option<Verdict> {
        let mut subject = Subject {
            whole: Value::Object(as_stored(object).0),
            generation: object.metadata.generation,
            is_secret,
            cost,
        };
        if let Some(expression) = &self.failed {
            match subject.evaluate(expression) {
                Some(Truth::True) => {
                    return Some(Verdict::Failed(format!("failedWhen holds: {expression}")));
                }
                Some(Truth::TooCostly) => return Some(too_costly("failedWhen")),
                _ => {}
            }
        }
        Some(self.ready.as_ref()?.judge(&mut subject))
    }
}

fn too_costly(field: &str) -> Verdict {
    Verdict::Failed(format!("{field}.expression is too costly for this object"))
}

impl Subject<'_> {
    /// Whether that part, or the status as a whole, is about an older spec.
    fn is_old(&self, part: &Value) -> bool {
        let is_old = |part| (self.generation).is_some_and(|latest| is_outdated(part, latest));
        is_old(part) || is_old(&self.whole["status"])
    }

    fn conditions(&self) -> impl Iterator<Item = &Value> {
        self.whole["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
    }

    /// `None` while the status, or a condition that the expression names, is about an older spec.
    fn evaluate(&mut self, expression: &Expression) -> Option<Truth> {
        let is_named = |own: &&Value| own["type"].as_str().is_some_and(|t| expression.mentions(t));
        let named = self.conditions().filter(is_named);
        if named.chain([&Value::Null]).any(|own| self.is_old(own)) {
            return None;
        }
        let (truth, cost) = expression.evaluate(&self.whole);
        *self.cost += cost;
        Some(truth)
    }
}

impl Criterion {
    fn new(ready_when: &ReadyWhen, expressions: &mut Expressions) -> Result<Self, String> {
        match (
            &ready_when.condition,
            &ready_when.json_path,
            &ready_when.expression,
        ) {
            (Some(type_), None, None) => Ok(Self::Condition {
                type_: type_.clone(),
                status: ready_when.status.clone().unwrap_or_else(|| "True".into()),
            }),
            (None, Some(path), None) => Ok(Self::Field {
                path: (path.parse()).map_err(|error| format!("readyWhen.jsonPath: {error}"))?,
                value: ready_when.value.clone(),
            }),
            (None, None, Some(source)) => (expressions.parse(source).map(Self::Expression))
                .map_err(|why| format!("readyWhen.expression: {why}")),
            _ => Err("readyWhen needs one of condition, jsonPath and expression".into()),
        }
    }

    fn judge(&self, subject: &mut Subject<'_>) -> Verdict {
        let (field, actual, expected, is_old) = match self {
            Self::Expression(expression) => return by_expression(expression, subject),
            Self::Condition { type_, status } => {
                let condition = subject.conditions().find(|own| own["type"] == *type_);
                let actual = condition.map(|condition| as_text(&condition["status"]));
                let is_old = condition.is_some_and(|own| subject.is_old(own));
                (format!("condition {type_}"), actual, Some(status), is_old)
            }
            Self::Field { path, value } => {
                let fields = subject.whole.as_object();
                let actual = fields.and_then(|fields| path.get(fields)).map(as_text);
                let mut trail = fields.into_iter().flat_map(|fields| path.trail(fields));
                let is_old = trail.any(|part| subject.is_old(part));
                (path.to_string(), actual, value.as_ref(), is_old)
            }
        };
        if is_old || subject.is_old(&Value::Null) {
            return Verdict::Waiting(OUTDATED.into());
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
            (Some(_), Some(_)) if subject.is_secret => format!("{field} has another value"),
            (Some(actual), Some(expected)) => {
                format!("{field} is {actual:?}, and not {expected:?}")
            }
        })
    }
}

fn by_expression(expression: &Expression, subject: &mut Subject<'_>) -> Verdict {
    Verdict::Waiting(match subject.evaluate(expression) {
        None => OUTDATED.into(),
        Some(Truth::True) => return Verdict::Done,
        Some(Truth::TooCostly) => return too_costly("readyWhen"),
        Some(Truth::Missing(field)) if !subject.is_secret => {
            format!("readyWhen needs {field}, which isn't set")
        }
        Some(Truth::Error(why)) if !subject.is_secret => {
            format!("readyWhen can't be evaluated: {why}")
        }
        Some(_) => format!("readyWhen doesn't hold: {expression}"),
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;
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
                ReadyWhen::expression("status.conditions.exists(c, c.type == 'Ready')"),
            ] {
                let step = Step::builder("a").ready_when(ready_when.clone()).build();
                let criteria = Criteria::new(&step, &mut Expressions::default()).unwrap();
                assert_eq!(
                    criteria.judge(&object, false, &mut 0) == Some(Verdict::Done),
                    is_ready,
                    "{ready_when:?} on {status}"
                );
            }
        }
    }
}
