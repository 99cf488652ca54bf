//! The kustomize base, which is what `windlass manifests` prints.

use std::{collections::BTreeMap, fmt::Write as _, process::Command};

use anyhow::{Context, ensure};

/// The text of the files beside the folder `crds`, which holds the given ones.
pub(crate) fn base<'a>(
    crds: impl Iterator<Item = &'a String>,
) -> anyhow::Result<BTreeMap<String, String>> {
    let output = Command::new(crate::cargo::build_operator()?)
        .env_clear()
        .args(["manifests", "--image", crate::image::TAG])
        .output()
        .context("can't start windlass")?;
    ensure!(output.status.success(), "`windlass manifests` failed");
    let everything = String::from_utf8(output.stdout)?;
    let operator = everything.strip_prefix(&windlass_api::bundle().to_yaml());
    let operator = operator.context("`windlass manifests` doesn't begin with the CRDs")?;

    let mut list =
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n".to_owned();
    for name in crds {
        writeln!(list, "- crds/{name}")?;
    }
    list.push_str("- operator.yaml\n");
    Ok([
        ("kustomization.yaml".into(), list),
        ("operator.yaml".into(), operator.into()),
    ]
    .into())
}
