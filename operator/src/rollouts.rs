use k8s_openapi::api::rbac::v1::PolicyRule;
use windlass_runtime::Manager;

pub(crate) fn rules() -> Vec<PolicyRule> {
    Vec::new()
}

pub(crate) fn mount(_manager: &mut Manager) {}
