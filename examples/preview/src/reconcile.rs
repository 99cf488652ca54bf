use kube::ResourceExt;
use windlass_api::steps::RunStatus;
use windlass_runtime::{Identity, Key, Manager, Next};
use windlass_steps::{Marks, Owners, Run, Stage};

use crate::{Preview, steps};

/// Adds the reconciler of Previews.
pub fn mount(manager: &mut Manager) {
    let marks = Marks::new("example.com", "preview-controller");
    let previews = Owners::<Preview>::new(manager, marks, "example.com/teardown");
    let queue = previews.queue().clone();
    manager.add_controller("preview", &queue, move |key| {
        reconcile(previews.clone(), key)
    });
}

async fn reconcile(previews: Owners<Preview>, key: Key) -> kube::Result<Next> {
    let Some(preview) = previews.hold(&key).await? else {
        return Ok(Next::OnChange);
    };
    let steps = steps::of(&preview).map_err(kube::Error::SerdeError)?;
    // With an account of the Preview's namespace, so that its author gains none of our rights.
    let account = Identity::service_account(&preview.namespace().unwrap_or_default(), "previews");
    let run = Run::new(&*preview)
        .stage(Stage::new("deploy", steps))
        .acting_as(account);

    let stored = preview.status.clone().unwrap_or_default().progress;
    let Some(outcome) = previews.drive(&preview, &run, &stored).await? else {
        return Ok(Next::OnChange);
    };
    let record = |status: &mut RunStatus| status.progress = outcome.progress.clone();
    previews.store(&preview, &run, &outcome, record).await?;
    Ok(outcome.recheck_after.into())
}
