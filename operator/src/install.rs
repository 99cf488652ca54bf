//! The manifests that install the operator.

mod names;
mod rights;
mod workload;

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use windlass_api::Document;

use self::names::{NAME, NAMESPACE, named, namespaced};
use crate::controllers::Selection;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The operator's image, as `cargo xtask image` makes it
    #[arg(long, env = "WINDLASS_IMAGE", value_name = "IMAGE", value_parser = image)]
    image: String,

    #[command(flatten)]
    controllers: Selection,
}

/// The server takes almost any text, and the mistake would only show in a pod that can't start.
fn image(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if text.is_empty() || !text.chars().all(is_allowed) || text.contains("//") {
        return Err("expected an image reference, such as registry.example/windlass:0.1.0");
    }
    Ok(text.into())
}

/// Everything, in an order that one `kubectl apply` can follow.
pub(crate) fn to_yaml(args: &Args) -> String {
    let mut documents = args.controllers.bundle().documents();
    documents.push(Document::of(&namespace()));
    documents.push(Document::of(&ServiceAccount {
        metadata: namespaced(NAME),
        ..ServiceAccount::default()
    }));
    documents.extend(rights::of_operator(&args.controllers));
    documents.extend(rights::for_users(&args.controllers));
    documents.push(Document::of(&workload::budget()));
    documents.push(Document::of(&workload::deployment(
        &args.image,
        &args.controllers,
    )));
    documents
        .into_iter()
        .map(|document| document.yaml)
        .collect()
}

fn namespace() -> Namespace {
    let mut metadata = named(NAMESPACE);
    let profile = ["enforce", "warn"].map(|mode| {
        (
            format!("pod-security.kubernetes.io/{mode}"),
            "restricted".into(),
        )
    });
    metadata.labels.get_or_insert_default().extend(profile);
    Namespace {
        metadata,
        ..Namespace::default()
    }
}
