//! The kustomize base, which is what `windlass manifests` prints.

use std::{collections::BTreeMap, fmt::Write as _};

use anyhow::Context;

/// The text of the files beside the folder `crds`, which holds the given ones.
pub(crate) fn base<'a>(
    everything: &str,
    crds: impl Iterator<Item = &'a String>,
) -> anyhow::Result<BTreeMap<String, String>> {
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
