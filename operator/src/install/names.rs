//! The name, namespace and label of the install's objects.

use kube::api::ObjectMeta;

pub(super) const NAME: &str = "windlass";
pub(super) const NAMESPACE: &str = "windlass-system";

pub(super) fn named(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        labels: Some([("app.kubernetes.io/name".into(), NAME.into())].into()),
        ..ObjectMeta::default()
    }
}

pub(super) fn namespaced(name: &str) -> ObjectMeta {
    ObjectMeta {
        namespace: Some(NAMESPACE.into()),
        ..named(name)
    }
}
