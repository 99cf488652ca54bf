//! May the next step start?

use std::sync::Arc;

use k8s_openapi::{
    api::{apps::v1::StatefulSet, batch::v1::Job, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    ResourceExt,
    api::DynamicObject,
    core::{Selector, SelectorExt},
};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_health::{Options, Status, explain_job, explain_pods, readiness, stuck_pod};
use windlass_runtime::Key;

use super::{Pass, target::Target};
use crate::{
    Verdict,
    failure::{Class, Failure},
    path::as_text,
    run::Purpose,
    wanted::{Criterion, WantedObject, WantedStep},
};

impl Pass<'_> {
    pub(super) async fn judge(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedObject,
        target: &Target,
        object: &Arc<DynamicObject>,
    ) -> Result<Verdict, Failure> {
        let request = format!("{}: readiness", step.id);
        match (&wanted.ready_when, target.is_cached_whole()) {
            (None, false) => Ok(Verdict::Done),
            (None, true) => {
                self.paced(&request, "", self.by_kind(wanted, target, object))
                    .await
            }
            (Some(criterion), true) => Ok(criterion.judge(object, wanted.has_secret)),
            // The watch still tells when it changes.
            (Some(criterion), false) => {
                let read = async { Ok(target.read(self.account()?).await?) };
                let live = self.paced(&request, "", read).await?;
                Ok(live.map_or_else(
                    || Verdict::Waiting("it is gone".into()),
                    |live| criterion.judge(&live, wanted.has_secret),
                ))
            }
        }
    }

    async fn by_kind(
        &self,
        wanted: &WantedObject,
        target: &Target,
        object: &DynamicObject,
    ) -> Result<Verdict, Failure> {
        let (group, kind) = (wanted.gvk.group.as_str(), wanted.gvk.kind.as_str());
        // Discovery doesn't tell custom kinds from built-in ones, but those always have a status.
        let is_custom = (group.contains('.') && !group.ends_with(".k8s.io"))
            || object.data.get("status").is_none();
        let mut options = Options::strict(self.now)
            .kind(group, kind)
            .status_subresource(is_custom && target.served.has_status);
        if (group, kind) == ("", "PersistentVolumeClaim") {
            let classes = self.shared.classes.filled(&self.shared.kinds).await?;
            if let Some(name) = object.data["spec"]["storageClassName"]
                .as_str()
                .filter(|name| !name.is_empty())
            {
                let class = classes.get(&Key::cluster(name));
                if class.is_none() && object.data["status"]["phase"] != "Bound" {
                    return Err(Failure::new(
                        Class::Transient,
                        format!("{target}: storage class {name} doesn't exist"),
                    ));
                }
                let mode = class.and_then(|class| class.volume_binding_mode.clone());
                options = options
                    .waits_for_first_consumer(mode.as_deref() == Some("WaitForFirstConsumer"));
            }
        }
        let judged = readiness(object, &options)
            .map_err(|error| Failure::new(Class::Refused, error.to_string()))?;
        if let Some(look_again) = judged.look_again {
            self.is_past(look_again);
        }
        if judged.is_current() {
            return Ok(Verdict::Done);
        }
        let why = match self.explain((group, kind), object).await? {
            Some(cause) => format!("{}; {cause}", judged.reason),
            None => judged.reason.to_string(),
        };
        let has_failed = judged.status == Status::Failed && wanted.purpose != Purpose::Delegate;
        Ok(if has_failed {
            Verdict::Failed(why)
        } else {
            Verdict::Waiting(why)
        })
    }

    /// What is wrong with a workload's pods.
    async fn explain(
        &self,
        kind: (&str, &str),
        object: &DynamicObject,
    ) -> Result<Option<String>, Failure> {
        if !matches!(
            kind,
            (
                "apps",
                "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet"
            ) | ("batch", "Job")
        ) {
            return Ok(None);
        }
        let selector = LabelSelector::deserialize(&object.data["spec"]["selector"]).ok();
        let Some(selector) = selector.and_then(|selector| Selector::try_from(selector).ok()) else {
            return Ok(None);
        };
        let all = self
            .pods(
                object.metadata.namespace.as_deref(),
                object.metadata.name.as_deref(),
            )
            .await?;
        let pods: Vec<&Pod> = all
            .iter()
            .map(|pod| &**pod)
            .filter(|pod| selector.matches(pod.labels()))
            .collect();
        let whole = json!(object);
        if kind.1 == "Job" {
            return Ok(Job::deserialize(&whole)
                .ok()
                .and_then(|job| explain_job(&job, pods))
                .map(|why| why.to_string()));
        }
        let stuck = StatefulSet::deserialize(&whole)
            .ok()
            .filter(|_| kind.1 == "StatefulSet")
            .and_then(|set| stuck_pod(&set, pods.clone()));
        let fault = || {
            explain_pods(pods)
                .filter(|why| why.problem.is_fault())
                .map(|why| why.to_string())
        };
        Ok(stuck.map(|stuck| stuck.to_string()).or_else(fault))
    }
}

impl Criterion {
    fn judge(&self, object: &DynamicObject, is_secret: bool) -> Verdict {
        let is_outdated = |holder: &Value| {
            holder["observedGeneration"]
                .as_i64()
                .is_some_and(|seen| Some(seen) < object.metadata.generation)
        };
        let status = &object.data["status"];
        if is_outdated(status) {
            return Verdict::Waiting("its controller hasn't seen the latest change".into());
        }
        let (field, actual, expected) = match self {
            Self::Condition {
                type_,
                status: expected,
            } => {
                let mut conditions = status["conditions"].as_array().into_iter().flatten();
                let condition = conditions
                    .find(|condition| condition["type"] == *type_ && !is_outdated(condition));
                let actual = condition.map(|condition| as_text(&condition["status"]));
                // As with `kubectl wait`, `true` means `True`.
                if actual
                    .as_ref()
                    .is_some_and(|actual| actual.eq_ignore_ascii_case(expected))
                {
                    return Verdict::Done;
                }
                (format!("condition {type_}"), actual, Some(expected))
            }
            Self::Field { path, value } => {
                let actual = json!(object)
                    .as_object()
                    .and_then(|fields| path.get(fields))
                    .map(as_text);
                if actual.is_some() && (value.is_none() || actual == *value) {
                    return Verdict::Done;
                }
                (path.to_string(), actual, value.as_ref())
            }
        };
        Verdict::Waiting(match (actual, expected) {
            (Some(actual), Some(expected)) if !is_secret => {
                format!("{field} is {actual:?}, and not {expected:?}")
            }
            (Some(_), _) => format!("{field} has another value"),
            (None, _) => format!("{field} isn't set"),
        })
    }
}
