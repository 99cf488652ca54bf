use anyhow::{bail, ensure};
use windlass_manifests::Kind;
use windlass_runtime::Key;

/// Which objects to show. The default is every kind, in all namespaces.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub(super) kind: Option<Kind>,
    pub(super) name: Option<String>,
    /// None stands for all.
    pub(super) namespace: Option<String>,
}

impl Query {
    /// Reads kubectl's spellings: nothing, `KIND`, `KIND/NAME`, or `KIND` and then `NAME`.
    ///
    /// # Errors
    /// If it is none of these, or the kind isn't one of the operator's.
    pub fn parse(target: Option<&str>, name: Option<&str>) -> anyhow::Result<Self> {
        let (kind, name) = match (target.and_then(|target| target.split_once('/')), name) {
            (None, name) if target.is_some() || name.is_none() => (target, name),
            (Some((kind, name)), None) if !name.is_empty() && !name.contains('/') => {
                (Some(kind), Some(name))
            }
            _ => bail!("expected KIND, KIND/NAME or KIND NAME. Give a namespace with -n"),
        };
        Ok(Self {
            kind: kind.map(str::parse).transpose()?,
            name: name.map(Into::into),
            namespace: None,
        })
    }

    /// The same query in one namespace, or for `None` in all.
    ///
    /// # Errors
    /// If it names a namespaced object, and there is no namespace.
    pub fn within(self, namespace: Option<String>) -> anyhow::Result<Self> {
        ensure!(
            namespace.is_some()
                || self.name.is_none()
                || !self.kind.is_some_and(Kind::is_namespaced),
            "an object can't be found by name across all namespaces: use -n"
        );
        Ok(Self { namespace, ..self })
    }

    /// The kind and the key, if it is for one object.
    pub fn object(&self) -> Option<(Kind, Key)> {
        let (kind, name) = self.kind.zip(self.name.clone())?;
        let namespace = self.namespace.clone().filter(|_| kind.is_namespaced());
        Some((kind, Key { namespace, name }))
    }

    pub(super) fn asks_for(&self, kind: Kind) -> bool {
        self.kind.is_none_or(|asked| asked == kind)
    }

    /// Such as ` in the namespace ci`.
    pub(super) fn scope(&self) -> String {
        match &self.namespace {
            Some(namespace) if self.kind.is_none_or(Kind::is_namespaced) => {
                format!(" in the namespace {namespace}")
            }
            _ => String::new(),
        }
    }
}
