//! Finds out which lists answer a question, and which of them this user may read.

use anyhow::{anyhow, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams},
};
use windlass_manifests::Kind;
use windlass_runtime::{ErrorExt, api_in};

use super::{
    printer::Printer,
    query::Query,
    snapshot::{Snapshot, Topic},
};
use crate::fit::REMEDY;

/// A list that could be read, and so is worth watching.
pub(super) struct Source {
    pub(super) topic: Topic,
    pub(super) api: Api<DynamicObject>,
    pub(super) name: Option<String>,
}

enum Answer {
    Found(Box<Source>, Vec<DynamicObject>),
    NotInstalled,
    Forbidden(Topic, String),
}

impl Query {
    pub(super) async fn load(
        &self,
        client: &Client,
        printer: &mut Printer<'_>,
    ) -> anyhow::Result<(Vec<Source>, Snapshot)> {
        let asked: Vec<_> = Kind::ALL
            .into_iter()
            .filter(|kind| self.asks_for(*kind))
            .collect();
        let mut answers =
            try_join_all(asked.iter().map(|&kind| self.ask(client, kind.into()))).await?;
        let is_found = |kind: Kind| {
            answers.iter().any(
                |answer| matches!(answer, Answer::Found(source, _) if source.topic == kind.into()),
            )
        };
        if !asked.iter().copied().any(is_found) {
            return Err(self.refusal(answers));
        }
        let details = [
            (Kind::Pool, Topic::Claims),
            (Kind::Pool, Kind::Checkout.into()),
            (Kind::Task, Kind::Tasklet.into()),
            (Kind::NodeRolloutSchedule, Kind::NodeRollout.into()),
            (Kind::NodeRolloutSchedule, Kind::NodeReplacement.into()),
            (Kind::NodeRollout, Kind::NodeReplacement.into()),
        ];
        let missing = details.into_iter().filter(|&(owner, topic)| {
            is_found(owner) && (self.kind.is_some() || topic == Topic::Claims)
        });
        let more = try_join_all(missing.map(|(_, topic)| self.ask(client, topic))).await?;
        answers.extend(more);

        let (mut sources, mut snapshot, mut hidden) = (Vec::new(), Snapshot::default(), Vec::new());
        for answer in answers {
            match answer {
                Answer::Found(source, objects) => {
                    snapshot.replace(source.topic, objects);
                    sources.push(*source);
                }
                Answer::Forbidden(topic, _) => hidden.push(resource(topic).plural),
                Answer::NotInstalled => {}
            }
        }
        if !hidden.is_empty() {
            printer.warn(&format!(
                "Warning: not shown, as you may not list them: {}",
                hidden.join(", ")
            ));
        }
        Ok((sources, snapshot))
    }

    async fn ask(&self, client: &Client, topic: Topic) -> anyhow::Result<Answer> {
        let is_subject = self.kind.map(Topic::from) == Some(topic);
        let namespace = match topic {
            Topic::Ours(kind) if !kind.is_namespaced() => None,
            _ => self.namespace.as_deref(),
        };
        // These may be in another namespace than their Pool or Task, where this user may not look.
        if !is_subject
            && namespace.is_some()
            && matches!(topic, Topic::Ours(Kind::Checkout | Kind::Tasklet))
        {
            let answer = self.read(client, topic, None, None).await?;
            if !matches!(answer, Answer::Forbidden(..)) {
                return Ok(answer);
            }
        }
        self.read(
            client,
            topic,
            namespace,
            self.name.clone().filter(|_| is_subject),
        )
        .await
    }

    async fn read(
        &self,
        client: &Client,
        topic: Topic,
        namespace: Option<&str>,
        name: Option<String>,
    ) -> anyhow::Result<Answer> {
        let resource = resource(topic);
        let api = api_in(client.clone(), namespace, &resource);
        let objects = match &name {
            Some(name) => api.get(name).await.map(|object| vec![object]),
            None => api
                .list(&ListParams::default())
                .await
                .map(|list| list.items),
        };
        match (objects, &name) {
            (Ok(objects), _) => Ok(Answer::Found(
                Box::new(Source { topic, api, name }),
                objects,
            )),
            (Err(error), Some(name)) if error.is_not_found() && !error.is_unserved() => {
                bail!("there is no {} named {name}{}", resource.kind, self.scope())
            }
            (Err(error), _) if error.is_not_found() => Ok(Answer::NotInstalled),
            (Err(error), _) if error.code() == Some(403) => {
                Ok(Answer::Forbidden(topic, error.describe()))
            }
            (Err(error), _) => {
                Err(anyhow::Error::new(error)
                    .context(format!("can't read the {}", resource.plural)))
            }
        }
    }

    /// Why there is nothing at all to show.
    fn refusal(&self, answers: Vec<Answer>) -> anyhow::Error {
        let forbidden = answers.into_iter().find_map(|answer| match answer {
            Answer::Forbidden(_, why) => Some(why),
            _ => None,
        });
        match (forbidden, self.kind.map(Kind::resource)) {
            (Some(why), _) => anyhow!(why),
            (None, Some(kind)) => anyhow!(
                "the cluster doesn't serve {}.{}. {REMEDY}",
                kind.plural,
                kind.group
            ),
            (None, None) => anyhow!("the cluster serves none of the operator's kinds. {REMEDY}"),
        }
    }
}

pub(super) fn resource(topic: Topic) -> ApiResource {
    match topic {
        Topic::Ours(kind) => kind.resource(),
        Topic::Claims => ApiResource::erase::<PersistentVolumeClaim>(&()),
    }
}
