use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    rbac::v1::PolicyRule,
};
use kube::{Api, api::PostParams};

use crate::{Connection, Namespaces};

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
    #[error("this account lacks {}permissions: {}", if .namespaces.is_all() { "cluster-wide " } else { "" }, list(.missing))]
    #[non_exhaustive]
    Denied {
        /// The verbs that are missing, by resource and namespace.
        missing: BTreeMap<String, Vec<String>>,
        /// Those that the connection is confined to.
        namespaces: Namespaces,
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

/// The rights that a controller needs, by where it needs them.
///
/// ```
/// use windlass_runtime::{Namespaces, Rights, rule};
///
/// let rights = Rights::default()
///     .namespaced([rule("", &["configmaps"], &["list", "watch"])])
///     .cluster_wide([rule("", &["nodes"], &["get"])]);
/// let roles = rights.roles(&"shop,ci".parse()?);
/// assert_eq!(Vec::from_iter(roles.keys().map(Option::as_deref)), [None, Some("ci"), Some("shop")]);
/// assert_eq!(rights.roles(&Namespaces::all())[&None], rights.rules());
/// # Ok::<(), windlass_runtime::NamespacesError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rights(Vec<(Place, PolicyRule)>);

#[derive(Clone, Debug)]
enum Place {
    Watched,
    Cluster,
    Namespace(String),
}

impl Rights {
    /// Adds rules that are needed in each namespace that the controller works in.
    pub fn namespaced(self, rules: impl IntoIterator<Item = PolicyRule>) -> Self {
        self.with(&Place::Watched, rules)
    }

    /// Adds rules that even a confined controller needs in the whole cluster.
    pub fn cluster_wide(self, rules: impl IntoIterator<Item = PolicyRule>) -> Self {
        self.with(&Place::Cluster, rules)
    }

    /// Adds rules that a confined controller needs in this one namespace.
    pub fn in_namespace(self, name: &str, rules: impl IntoIterator<Item = PolicyRule>) -> Self {
        self.with(&Place::Namespace(name.into()), rules)
    }

    fn with(mut self, place: &Place, rules: impl IntoIterator<Item = PolicyRule>) -> Self {
        self.0
            .extend(rules.into_iter().map(|rule| (place.clone(), rule)));
        self
    }

    /// The rules of the one `ClusterRole` that a controller needs when it isn't confined.
    pub fn rules(&self) -> Vec<PolicyRule> {
        self.roles(&Namespaces::all())
            .remove(&None)
            .unwrap_or_default()
    }

    /// The rules of the `ClusterRole`, under `None`, and those of each namespace's Role.
    pub fn roles(&self, namespaces: &Namespaces) -> BTreeMap<Option<String>, Vec<PolicyRule>> {
        let mut by_place = BTreeMap::<_, Vec<_>>::new();
        for (place, rule) in &self.0 {
            let places = match place {
                Place::Watched => namespaces.each().collect(),
                Place::Namespace(name) if !namespaces.is_all() => vec![Some(name.as_str())],
                _ => vec![None],
            };
            for namespace in places {
                let granted = by_place.entry(namespace.map(String::from)).or_default();
                if !granted.contains(rule) {
                    granted.push(rule.clone());
                }
            }
        }
        by_place
    }

    /// Asks the server whether the connection has these rights, for the namespaces that it works in.
    ///
    /// # Errors
    /// If the server can't be asked, or with every missing right.
    pub async fn check(&self, connection: &Connection) -> Result<(), AccessError> {
        check_roles(connection, &self.roles(connection.namespaces())).await
    }
}

impl FromIterator<Self> for Rights {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        Self(all.into_iter().flat_map(|rights| rights.0).collect())
    }
}

/// Asks the server whether the connection may do all that `rules` allow, in each of its
/// [namespaces](Connection::confined_to). For rules of different reach, use [`Rights::check`].
///
/// Calling it at the start turns a stream of failed reconciles into one message.
///
/// # Errors
/// If the server can't be asked, or with every missing right.
pub async fn check_access(
    connection: &Connection,
    rules: &[PolicyRule],
) -> Result<(), AccessError> {
    Rights::default()
        .namespaced(rules.to_vec())
        .check(connection)
        .await
}

async fn check_roles(
    connection: &Connection,
    roles: &BTreeMap<Option<String>, Vec<PolicyRule>>,
) -> Result<(), AccessError> {
    let mut questions = Vec::new();
    for (namespace, rules) in roles {
        for attributes in rules
            .iter()
            .flat_map(|rule| requests(rule, namespace.as_ref()))
        {
            questions.push(ask(connection, attributes));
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
        Err(AccessError::Denied {
            missing,
            namespaces: connection.namespaces().clone(),
        })
    }
}

/// Every single request that the rule allows.
fn requests(rule: &PolicyRule, namespace: Option<&String>) -> Vec<ResourceAttributes> {
    let mut names: Vec<_> = rule.resource_names.iter().flatten().map(Some).collect();
    if names.is_empty() {
        names.push(None);
    }
    let mut all = Vec::new();
    for group in rule.api_groups.iter().flatten() {
        for path in rule.resources.iter().flatten() {
            let mut parts = path.splitn(2, '/').map(String::from);
            let (resource, subresource) = (parts.next(), parts.next());
            for name in &names {
                all.extend(rule.verbs.iter().map(|verb| ResourceAttributes {
                    group: Some(group.clone()),
                    resource: resource.clone(),
                    subresource: subresource.clone(),
                    namespace: namespace.cloned(),
                    name: name.cloned(),
                    verb: Some(verb.clone()),
                    ..ResourceAttributes::default()
                }));
            }
        }
    }
    all
}

/// Returns the resource and the verb if they are denied.
async fn ask(
    connection: &Connection,
    attributes: ResourceAttributes,
) -> kube::Result<Option<(String, String)>> {
    let verb = attributes.verb.clone().unwrap_or_default();
    let parts = [
        attributes.resource.clone(),
        attributes.subresource.as_ref().map(|sub| format!("/{sub}")),
        (attributes.group.as_ref().filter(|group| !group.is_empty()))
            .map(|group| format!(" ({group})")),
        attributes
            .namespace
            .as_ref()
            .map(|name| format!(" in namespace {name}")),
    ];
    let name = parts.into_iter().flatten().collect();
    Ok((!is_allowed(connection, attributes).await?).then_some((name, verb)))
}

/// Asks the server whether the connection's user may make one request.
///
/// # Errors
/// If the server can't be asked.
pub async fn is_allowed(
    connection: &Connection,
    attributes: ResourceAttributes,
) -> kube::Result<bool> {
    let review = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..SelfSubjectAccessReviewSpec::default()
        },
        ..SelfSubjectAccessReview::default()
    };
    let reviews = Api::all(connection.client());
    let answer = reviews.create(&PostParams::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
