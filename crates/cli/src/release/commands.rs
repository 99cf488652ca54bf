//! What `apply`, `diff`, `history` and `rollback` do with a cluster.

use std::{io::Write, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use kube::{Api, ResourceExt, api::DynamicObject};
use windlass_api::paralus::{Tasklet, TaskletSpec};
use windlass_conditions::Summary;
use windlass_runtime::Connection;
use windlass_steps::{Effect, preview_tasklet};

use super::{
    diff::Diff,
    helm::{Records, follow_live},
    history::{CAUSE, History, NUMBER},
    input::title,
    render::{RELEASE_LABEL, Rendered, Settings},
    setup::{self, account_advice, check_name},
    store::{Store, Update, owned_by, typed},
};
use crate::{
    output::one_line,
    wait::{self, Ending, WaitState},
};

/// How long a Tasklet may go unnoticed before we look for the operator.
const SILENCE: Duration = Duration::from_secs(2);

const DEGRADED_PATIENCE: Duration = Duration::from_mins(10);

/// A Tasklet that is made from rendered manifests, as it was when this was opened. It needn't exist.
///
/// The commands write their progress to `log`, and go on if that fails.
pub struct Release {
    connection: Connection,
    namespace: String,
    store: Store,
    live: Option<DynamicObject>,
}

fn say(log: &mut dyn Write, line: &str) {
    let _ = writeln!(log, "{line}");
}

impl Release {
    /// # Errors
    /// If a name is malformed, the CRDs are missing, or the Tasklet can't be read.
    pub async fn open(
        connection: &Connection,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<Self> {
        check_name("the release", name)?;
        setup::check_namespace(namespace)?;
        let store = Store::new(connection.client(), namespace, name);
        let live = store.tasklet().await?;
        Ok(Self {
            connection: connection.clone(),
            namespace: namespace.into(),
            store,
            live,
        })
    }

    /// Stores the manifests, updates the Tasklet and waits. Dropping the future stops only the waiting.
    ///
    /// If nothing has changed it writes nothing, except that a failed revision is retried.
    ///
    /// # Errors
    /// If a write is refused, or there is no operator or no usable account. A failed step is no error.
    pub async fn apply(
        mut self,
        rendered: &Rendered,
        log: &mut dyn Write,
    ) -> anyhow::Result<Ending> {
        let spec = self.spec_for(rendered)?;
        let is_new = self
            .writable()?
            .is_none_or(|own| own.revision != spec.revision);
        self.write(rendered, spec, "apply").await?;
        self.conclude(&rendered.settings, is_new, log).await
    }

    /// Takes over a Helm release of this namespace as it is, and retires Helm's record of it.
    ///
    /// # Errors
    /// As [`apply`](Self::apply), or if the release can't be taken over unchanged.
    pub async fn take_over(
        mut self,
        helm_release: &str,
        settings: &Settings,
        log: &mut dyn Write,
    ) -> anyhow::Result<Ending> {
        let records = Records::find(&self.store.secrets, helm_release).await?;
        let cause = format!("Helm's {helm_release}");
        let is_resumed = |live: &DynamicObject| live.annotations().get(CAUSE) == Some(&cause);
        match &self.live {
            Some(live) if is_resumed(live) && records.are_retired() => {}
            Some(live) if !is_resumed(live) => {
                bail!("the Tasklet {} exists already", self.store.name)
            }
            None if records.are_retired() => {
                bail!("the Helm release {helm_release} has been taken over already")
            }
            _ => {
                let rendered = self.render_helm(&records, settings, log).await?;
                let mut spec = self.spec_for(&rendered)?;
                spec.already_run
                    .clone_from(&rendered.tasklet.spec.already_run);
                self.write(&rendered, spec, &cause).await?;
                records
                    .retire(&self.store.secrets, &owned_by(self.existing()?))
                    .await?;
                say(
                    log,
                    &format!("Helm no longer knows the release {helm_release}."),
                );
            }
        }
        self.watch(settings.timeout, log).await
    }

    /// What [`take_over`](Self::take_over) would store.
    ///
    /// # Errors
    /// If there is no such release, or it can't be taken over unchanged.
    pub async fn rendered_from_helm(
        &self,
        helm_release: &str,
        settings: &Settings,
        log: &mut dyn Write,
    ) -> anyhow::Result<Rendered> {
        self.render_helm(
            &Records::find(&self.store.secrets, helm_release).await?,
            settings,
            log,
        )
        .await
    }

    async fn render_helm(
        &self,
        records: &Records,
        settings: &Settings,
        log: &mut dyn Write,
    ) -> anyhow::Result<Rendered> {
        let mut manifests = records.manifests(&self.store.secrets).await?;
        let settings = Settings {
            adopt: true,
            ..settings.clone()
        };
        for is_last in [false, true] {
            let mut rendered =
                manifests.render(&self.store.name, Some(&self.namespace), &settings)?;
            self.check_account(&rendered, &self.spec_for(&rendered)?)
                .await?;
            let spec = &mut rendered.tasklet.spec;
            spec.already_run.extend(spec.revision.clone());
            let (changes, mut edited) = (self.diff(&rendered).await?.0, Vec::new());
            for change in &changes {
                match &change.effect {
                    // It has run, and is gone by its time to live.
                    Effect::Run(hash) => rendered.tasklet.spec.already_run.push(hash.clone()),
                    Effect::Adopt | Effect::Create(_) => {}
                    Effect::Refuse(why) if is_last => {
                        bail!("{}: {}", one_line(&change.object), one_line(why))
                    }
                    _ if is_last => {
                        bail!("{} can't be taken over unchanged", one_line(&change.object))
                    }
                    _ => edited.push(change.object.as_str()),
                }
            }
            if edited.is_empty() {
                rendered
                    .warnings
                    .iter()
                    .for_each(|warning| say(log, &format!("Warning: {warning}")));
                return Ok(rendered);
            }
            for object in &mut manifests.0 {
                if follow_live(&self.connection.client(), &self.namespace, object, &edited).await? {
                    say(
                        log,
                        &format!(
                            "{} differs from Helm's record, and is taken as it is.",
                            title(object)
                        ),
                    );
                }
            }
        }
        bail!("the release can't be taken over unchanged")
    }

    /// What [`apply`](Self::apply) would do, from the operator's own planner and the server's dry runs.
    ///
    /// # Errors
    /// If the Tasklet isn't a release, or the steps are invalid.
    pub async fn diff(&self, rendered: &Rendered) -> anyhow::Result<Diff> {
        let mut tasklet = self
            .live
            .as_ref()
            .map_or_else(|| Ok(rendered.tasklet.clone()), typed)?;
        tasklet.spec = self.spec_for(rendered)?;
        tasklet.metadata.namespace = Some(self.namespace.clone());
        // A new generation retries failed Jobs, as `apply` does.
        tasklet.metadata.generation = Some(tasklet.metadata.generation.unwrap_or(0) + 1);
        let changes = preview_tasklet(&self.connection, &tasklet, &rendered.secrets).await;
        changes.map(Diff).map_err(|why| anyhow!(one_line(&why)))
    }

    /// # Errors
    /// If there is no such release.
    pub async fn history(&self) -> anyhow::Result<History> {
        Ok(self.store.history(self.existing()?).await?.0)
    }

    /// Goes back to a revision, or else to the last that succeeded, as a new revision. No Job runs
    /// that has run for it.
    ///
    /// # Errors
    /// As [`apply`](Self::apply), or if there is no such revision.
    pub async fn rollback(
        mut self,
        revision: Option<u64>,
        timeout: Option<Duration>,
        log: &mut dyn Write,
    ) -> anyhow::Result<Ending> {
        self.go_back(revision, log).await?;
        self.watch(timeout, log).await
    }

    async fn go_back(&mut self, revision: Option<u64>, log: &mut dyn Write) -> anyhow::Result<()> {
        let (history, present) = (self.history().await?, self.writable()?);
        let target = history.target(revision)?;
        let (mut spec, number) = (target.revived(), target.line.revision);
        // The account of that time may be gone.
        spec.service_account_name = present.and_then(|own| own.service_account_name);
        let update = Update {
            spec,
            secrets: &[],
            cause: Some(format!("rollback to {number}")),
        };
        self.live = Some(self.store.write(self.live.as_ref(), update).await?);
        say(log, &format!("Going back to revision {number}."));
        Ok(())
    }

    fn existing(&self) -> anyhow::Result<&DynamicObject> {
        let missing = || {
            format!(
                "there is no release {} in the namespace {}",
                self.store.name, self.namespace
            )
        };
        self.live.as_ref().with_context(missing)
    }

    /// The present spec, unless nothing may be written now.
    fn writable(&self) -> anyhow::Result<Option<TaskletSpec>> {
        let Some(live) = &self.live else {
            return Ok(None);
        };
        let (name, namespace, spec) = (&self.store.name, &self.namespace, typed(live)?.spec);
        ensure!(
            live.metadata.deletion_timestamp.is_none(),
            "the Tasklet {name} is being deleted; apply again once it is gone"
        );
        ensure!(
            spec.suspend != Some(true),
            "the Tasklet {name} is suspended. To resume it, run:\n  \
             kubectl -n {namespace} patch tasklet {name} --type merge -p '{{\"spec\":{{\"suspend\":false}}}}'"
        );
        Ok(Some(spec))
    }

    /// The rendered spec, with what carries over from the present one.
    fn spec_for(&self, rendered: &Rendered) -> anyhow::Result<TaskletSpec> {
        let mut spec = rendered.tasklet.spec.clone();
        let Some(live) = &self.live else {
            return Ok(spec);
        };
        ensure!(
            live.labels().contains_key(RELEASE_LABEL) || rendered.settings.adopt,
            "the Tasklet {} wasn't made by `windlass apply`. With --adopt its steps are replaced, and its other objects pruned",
            self.store.name
        );
        let present = typed(live)?.spec;
        spec.service_account_name = spec.service_account_name.or(present.service_account_name);
        if spec.revision == present.revision {
            spec.already_run = present.already_run;
        }
        Ok(spec)
    }

    async fn check_account(&self, rendered: &Rendered, spec: &TaskletSpec) -> anyhow::Result<()> {
        let Some((account, secret)) = spec
            .service_account_name
            .as_ref()
            .zip(rendered.secrets.first())
        else {
            return Ok(());
        };
        setup::check_account(
            &self.connection,
            &self.namespace,
            account,
            &secret.name_any(),
        )
        .await
    }

    async fn write(
        &mut self,
        rendered: &Rendered,
        spec: TaskletSpec,
        cause: &str,
    ) -> anyhow::Result<()> {
        let present = self.writable()?;
        if present
            .as_ref()
            .is_none_or(|own| own.service_account_name != spec.service_account_name)
        {
            self.check_account(rendered, &spec).await?;
        }
        let cause = present
            .is_none_or(|own| own.revision != spec.revision)
            .then(|| cause.into());
        let update = Update {
            spec,
            secrets: &rendered.secrets,
            cause,
        };
        self.live = Some(self.store.write(self.live.as_ref(), update).await?);
        Ok(())
    }

    /// Waits, and goes back after a failure if the settings ask for that. It returns how the first wait ended.
    async fn conclude(
        &mut self,
        settings: &Settings,
        is_new: bool,
        log: &mut dyn Write,
    ) -> anyhow::Result<Ending> {
        let ending = self.watch(settings.timeout, log).await?;
        let (Ending::Stalled(why) | Ending::TimedOut(why)) = &ending else {
            return Ok(ending);
        };
        if settings.rollback_on_failure {
            say(log, why);
            let generation = self.existing()?.metadata.generation;
            self.live = self.store.tasklet().await?;
            let result = if self.existing()?.metadata.generation != generation {
                Err(anyhow!("someone has changed the Tasklet meanwhile"))
            } else if is_new || self.history().await?.is_unproven() {
                self.go_back(None, log).await
            } else {
                Err(anyhow!(
                    "these manifests have worked before, so the fault is elsewhere"
                ))
            };
            match result {
                Err(error) => say(log, &format!("Can't go back: {error:#}")),
                Ok(()) => {
                    if let Ending::Stalled(why) | Ending::TimedOut(why) =
                        self.watch(settings.timeout, log).await?
                    {
                        say(log, &format!("Going back has failed too: {why}"));
                    }
                }
            }
        }
        Ok(ending)
    }

    async fn watch(
        &self,
        timeout: Option<Duration>,
        log: &mut dyn Write,
    ) -> anyhow::Result<Ending> {
        let (live, api) = (self.existing()?, &self.store.tasklets);
        let account = typed(live)?.spec.service_account_name;
        let first_wait = timeout.map_or(SILENCE, |own| own.min(SILENCE));
        let started = tokio::time::Instant::now();
        let mut follower = wait::Follower::new(api, live.clone());
        let mut ending = follower.follow(Some(first_wait), log).await?;
        if matches!(ending, Ending::TimedOut(_)) {
            let is_unseen = WaitState::of(follower.object()) == WaitState::Unseen;
            let tasklets = Api::<Tasklet>::namespaced(self.connection.client(), &self.namespace);
            if is_unseen && !setup::has_operator(&tasklets, account.clone()).await {
                bail!(setup::operator_advice(&self.namespace));
            }
            // Each step has a timeout, but a release whose steps are all done has none while it is degraded.
            loop {
                let left = timeout.map_or(DEGRADED_PATIENCE, |own| {
                    own.saturating_sub(started.elapsed())
                });
                ending = follower.follow(Some(left), log).await?;
                let summary = Summary::read(typed(follower.object())?.conditions());
                let is_degraded = summary.is_some_and(|own| own.reason == "Degraded");
                if timeout.is_some() || is_degraded || !matches!(ending, Ending::TimedOut(_)) {
                    break;
                }
            }
        }
        let revision = follower.object().annotations().get(NUMBER);
        match &ending {
            Ending::Ready(_) | Ending::Stalled(_) if revision != live.annotations().get(NUMBER) => {
                bail!("someone has applied another revision meanwhile")
            }
            Ending::Ready(message) => {
                let revision = revision
                    .map(|number| format!(" at revision {}", one_line(number)))
                    .unwrap_or_default();
                say(
                    log,
                    &format!("{} is ready{revision}: {message}", self.store.name),
                );
            }
            // Only the operator knows its default account, so that wasn't checked beforehand.
            Ending::Stalled(why)
                if account.is_none()
                    && (why.contains("system:serviceaccount:")
                        || why.contains("service account")) =>
            {
                bail!(
                    "{why}\nThe operator's default account can't do this. {}",
                    account_advice(&self.namespace, "deployer")
                )
            }
            _ => {}
        }
        Ok(ending)
    }
}
