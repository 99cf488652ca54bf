//! May the next step start?

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::StatefulSet, batch::v1::Job, core::v1::Pod};
use kube::{ResourceExt, api::DynamicObject, core::SelectorExt};
use serde::Deserialize;
use serde_json::json;
use windlass_health::{Options, Status, explain_job, explain_pods, readiness, stuck_pod};
use windlass_runtime::Key;

use super::{Pass, target::Target};
use crate::{
    Verdict,
    failure::{Class, Failure},
    run::Purpose,
    wanted::{WantedObject, WantedStep},
    workload::selector_of,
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
                let known = self.memory.lock().judged.get(&step.id).cloned();
                if let Some((_, verdict)) =
                    known.filter(|(version, _)| *version == object.resource_version())
                {
                    return Ok(verdict);
                }
                let read = async { Ok(target.read(self.account()?).await?) };
                let Some(live) = self.paced(&request, "", read).await? else {
                    return Ok(Verdict::Waiting("it is gone".into()));
                };
                let verdict = criterion.judge(&live, wanted.has_secret);
                let judged = (live.resource_version(), verdict.clone());
                self.memory.lock().judged.insert(step.id.clone(), judged);
                Ok(verdict)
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
        // Without the classes, waiting for a claim that waits for its pod could last for ever.
        options = options.waits_for_first_consumer(self.shared.classes.is_none());
        if let (("", "PersistentVolumeClaim"), Some(classes)) =
            ((group, kind), &self.shared.classes)
        {
            let classes = classes.filled(&self.shared.kinds).await?;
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
        let Some(selector) = selector_of(&object.data["spec"]) else {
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
