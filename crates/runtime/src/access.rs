use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    rbac::v1::PolicyRule,
};
use kube::{Api, api::PostParams};

use crate::Connection;

/// Why a controller can't work with its connection.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    /// The server is away, or doesn't accept the credentials.
    #[error("can't talk to the API server at {server}")]
    #[non_exhaustive]
    Unreachable {
        /// Its URL.
        server: String,
        /// What went wrong.
        source: kube::Error,
    },
    /// Rights are missing.
    #[error("this account lacks cluster-wide permissions: {}", list(.missing))]
    #[non_exhaustive]
    Denied {
        /// The verbs that are missing, by resource.
        missing: BTreeMap<String, Vec<String>>,
    },
}

fn list(missing: &BTreeMap<String, Vec<String>>) -> String {
    let entries = missing
        .iter()
        .map(|(resource, verbs)| format!("{} on {resource}", verbs.join(", ")));
    entries.collect::<Vec<_>>().join("; ")
}

/// An RBAC rule. The core group is `""`, and a subresource is written `pods/eviction`.
pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(owned(resources)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    }
}

/// Asks the server whether the connection may do all that `rules` allow, in every namespace.
///
/// Calling it at the start turns a stream of failed reconciles into one message.
///
/// # Errors
/// If the server can't be asked, or with every missing right.
pub async fn check_access(
    connection: &Connection,
    rules: &[PolicyRule],
) -> Result<(), AccessError> {
    let reviews = Api::<SelfSubjectAccessReview>::all(connection.client());
    let mut questions = Vec::new();
    for rule in rules {
        let mut names: Vec<_> = rule.resource_names.iter().flatten().map(Some).collect();
        if names.is_empty() {
            names.push(None);
        }
        for group in rule.api_groups.iter().flatten() {
            for resource in rule.resources.iter().flatten() {
                for &name in &names {
                    let verbs = rule.verbs.iter();
                    questions.extend(verbs.map(|verb| ask(&reviews, group, resource, name, verb)));
                }
            }
        }
    }
    let answers: Vec<_> = stream::iter(questions)
        .buffered(8)
        .try_collect()
        .await
        .map_err(|source| AccessError::Unreachable {
            server: connection.server().into(),
            source,
        })?;

    let mut missing = BTreeMap::<_, Vec<_>>::new();
    for (resource, verb) in answers.into_iter().flatten() {
        let verbs = missing.entry(resource).or_default();
        if !verbs.contains(&verb) {
            verbs.push(verb);
        }
    }
    if missing.is_empty() {
        Ok(())
    } else {
        Err(AccessError::Denied { missing })
    }
}

/// Returns the resource and the verb if they are denied.
async fn ask(
    reviews: &Api<SelfSubjectAccessReview>,
    group: &str,
    path: &str,
    name: Option<&String>,
    verb: &str,
) -> kube::Result<Option<(String, String)>> {
    let (resource, subresource) = path
        .split_once('/')
        .map_or((path, None), |(main, sub)| (main, Some(sub)));
    let attributes = ResourceAttributes {
        group: Some(group.into()),
        resource: Some(resource.into()),
        subresource: subresource.map(Into::into),
        name: name.cloned(),
        verb: Some(verb.into()),
        ..ResourceAttributes::default()
    };
    let review = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        },
        ..SelfSubjectAccessReview::default()
    };
    let answer = reviews.create(&PostParams::default(), &review).await?;
    let name = if group.is_empty() {
        path.to_owned()
    } else {
        format!("{path} ({group})")
    };
    Ok((!answer.status.is_some_and(|status| status.allowed)).then(|| (name, verb.to_owned())))
}
