use std::{collections::BTreeSet, path::PathBuf};

use windlass_crdgen::{Crdgen, Mode};

use crate::{chart, install::Operator, kustomize};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write nothing, and fail if the files differ from what would be written.
    #[arg(long)]
    check: bool,
    /// Write only the CRDs and policies, to this folder.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let (root, bundle) = (crate::checkout::root(), windlass_api::bundle());
    let base = root.join("operator/manifests");
    let folder = args.out.clone().unwrap_or_else(|| base.join("crds"));
    let mut task = Crdgen::new(folder, bundle.crds.clone());
    for policy in &bundle.policies {
        task = task.object(&policy.policy).object(&policy.binding);
    }
    if args.out.is_none() {
        let documents = bundle.documents().into_iter();
        let names: BTreeSet<_> = documents.map(|d| format!("{}.yaml", d.name)).collect();
        let operator = Operator::build()?;
        task = chart::add(task, &root.join("charts/windlass"), &operator)?
            .files(
                base,
                kustomize::base(&operator.manifests(&[])?, names.iter())?,
            )
            .reference(root.join("docs/api.md"))
            .released(root.join("xtask/released"));
    }
    print!(
        "{}",
        task.run(if args.check { Mode::Check } else { Mode::Write })?
    );
    Ok(())
}
