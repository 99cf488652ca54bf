use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use windlass_health::name::is_dns_label;

/// The namespaces that a controller works in. The default is all of them.
///
/// ```
/// use windlass_runtime::Namespaces;
///
/// let some: Namespaces = "shop,ci".parse()?;
/// assert!(some.contains("ci") && !some.contains("kube-system"));
/// assert!(Namespaces::all().contains("kube-system"));
/// # Ok::<(), windlass_runtime::NamespacesError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespaces(Option<Arc<BTreeSet<String>>>);

/// Why a list of namespaces is unusable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NamespacesError {
    /// An empty list is never taken to mean all namespaces.
    #[error("expected at least one namespace")]
    Empty,
    /// No namespace can have this name.
    #[error(
        "{0:?} isn't a namespace's name, which has up to 63 lowercase letters, digits and inner hyphens"
    )]
    BadName(String),
}

impl Namespaces {
    /// The whole cluster.
    pub const fn all() -> Self {
        Self(None)
    }

    /// Only these namespaces.
    ///
    /// # Errors
    /// If there is none, or a name is malformed.
    pub fn only(
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, NamespacesError> {
        let names: BTreeSet<String> = names.into_iter().map(Into::into).collect();
        match names.iter().find(|name| !is_dns_label(name)) {
            Some(bad) => Err(NamespacesError::BadName(bad.clone())),
            None if names.is_empty() => Err(NamespacesError::Empty),
            None => Ok(Self(Some(Arc::new(names)))),
        }
    }

    /// Whether it is the whole cluster.
    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    /// Whether that namespace is among them.
    pub fn contains(&self, namespace: &str) -> bool {
        self.0
            .as_ref()
            .is_none_or(|names| names.contains(namespace))
    }

    /// What to send one request each for: every namespace in order, or `None` for the whole cluster.
    pub fn each(&self) -> impl Iterator<Item = Option<&str>> {
        let names = self.0.iter().flat_map(|names| names.iter());
        (names.map(|name| Some(name.as_str()))).chain(self.is_all().then_some(None))
    }
}

/// Reads a list such as `shop,ci`.
impl FromStr for Namespaces {
    type Err = NamespacesError;

    fn from_str(list: &str) -> Result<Self, NamespacesError> {
        Self::only(list.split_terminator(',').map(str::trim))
    }
}

/// A list such as `ci,shop`, or `all namespaces`.
impl fmt::Display for Namespaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self
            .each()
            .map(|name| name.unwrap_or("all namespaces"))
            .collect();
        f.write_str(&names.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_list_never_means_the_whole_cluster() {
        assert_eq!("b, a,b".parse::<Namespaces>().unwrap().to_string(), "a,b");
        assert_eq!("".parse::<Namespaces>(), Err(NamespacesError::Empty));
        for bad in [",", " ", "a,,b", "*", "A", "-a", "a/b", &"a".repeat(64)] {
            let parsed = bad.parse::<Namespaces>();
            assert!(matches!(parsed, Err(NamespacesError::BadName(_))), "{bad}");
        }
    }
}
