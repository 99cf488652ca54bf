use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;

use crate::Policy;

/// Resource definitions, and the admission policies that keep their users within their rights.
///
/// Install both: without the policies, these resources lend the operator's rights to their authors.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Bundle {
    /// The definitions.
    pub crds: Vec<CustomResourceDefinition>,
    /// The policies.
    pub policies: Vec<Policy>,
}

/// One object, as YAML that kubectl reads right.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// The object's name. A policy and its binding share one.
    pub name: String,
    /// The text, from its `---` on.
    pub yaml: String,
}

impl Bundle {
    /// Every object, with the policies first, so that no kind is ever served unguarded.
    pub fn documents(&self) -> Vec<Document> {
        let policies = self
            .policies
            .iter()
            .flat_map(|p| [Document::of(&p.policy), Document::of(&p.binding)]);
        policies.chain(self.crds.iter().map(Document::of)).collect()
    }

    /// All of the [`documents`](Self::documents), for `kubectl apply`.
    pub fn to_yaml(&self) -> String {
        self.documents()
            .into_iter()
            .map(|document| document.yaml)
            .collect()
    }
}

impl Document {
    /// The YAML of any object, with its keys in order.
    pub fn of(object: &(impl Resource + Serialize)) -> Self {
        let mut value = json!(object);
        value.sort_all_objects();
        // Unlike serde_yaml, this quotes the strings `on`, `yes` and `y`, which kubectl would read
        // as booleans. Should it ever fail, JSON is YAML too.
        let text = serde_saphyr::to_string(&value).unwrap_or_else(|_| format!("{value:#}\n"));
        Self {
            name: object.name_any(),
            yaml: format!("---\n{text}"),
        }
    }
}

impl FromIterator<Self> for Bundle {
    fn from_iter<I: IntoIterator<Item = Self>>(bundles: I) -> Self {
        bundles
            .into_iter()
            .fold(Self::default(), |mut all, bundle| {
                all.crds.extend(bundle.crds);
                all.policies.extend(bundle.policies);
                all
            })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    #[test]
    fn words_that_kubectl_takes_for_booleans_are_quoted() {
        for word in ["on", "yes", "no", "y", "True"] {
            let map = ConfigMap {
                data: Some([(word.into(), word.into())].into()),
                ..ConfigMap::default()
            };
            let yaml = Document::of(&map).yaml;
            assert!(yaml.contains(&format!("\"{word}\": \"{word}\"")), "{yaml}");
        }
    }
}
