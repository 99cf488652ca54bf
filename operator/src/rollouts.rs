use k8s_openapi::api::core::v1::Node;
pub(crate) use windlass_rollout::rules;
use windlass_runtime::{Manager, trim};

pub(crate) fn mount(manager: &mut Manager) {
    manager.cache::<Node>().trim(trim::node);
    windlass_rollout::mount(manager, &windlass_rollout::Options::default());
}
