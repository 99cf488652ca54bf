use k8s_openapi::api::admissionregistration::v1::{
    MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicyBindingSpec,
    ValidatingAdmissionPolicySpec, Validation, Variable,
};
use kube::{Resource, core::ObjectMeta};

/// An admission policy, and the binding that enforces it in the whole cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The rule.
    pub policy: ValidatingAdmissionPolicy,
    /// Its binding.
    pub binding: ValidatingAdmissionPolicyBinding,
}

impl Policy {
    /// With the checks of `other` too, which must be on the same kind and have no variables.
    pub(crate) fn and(mut self, other: Self) -> Self {
        let more = other.policy.spec.and_then(|spec| spec.validations);
        let spec = self.policy.spec.get_or_insert_default();
        (spec.validations.get_or_insert_default()).extend(more.into_iter().flatten());
        self
    }
}

/// A right that the author of a change must have. All fields but `name` are CEL.
///
/// Unlike in a schema's rule, `has` is true here for a field that is null.
pub(crate) struct Requirement<'a> {
    pub(crate) name: &'a str,
    pub(crate) variables: &'a [(&'a str, &'a str)],
    /// True when the change doesn't touch what the right is about. The garbage collector and the
    /// operator update objects too, and have no such right.
    pub(crate) exempt: &'a str,
    pub(crate) check: &'a str,
    pub(crate) message: &'a str,
}

impl Requirement<'_> {
    pub(crate) fn on<K: Resource<DynamicType = ()>>(&self) -> Policy {
        let name = format!("{}.windlass.dev", self.name);
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            ..ObjectMeta::default()
        };
        let rule = NamedRuleWithOperations {
            api_groups: Some(vec![K::group(&()).into()]),
            api_versions: Some(vec!["*".into()]),
            operations: Some(vec!["CREATE".into(), "UPDATE".into()]),
            resources: Some(vec![K::plural(&()).into()]),
            ..NamedRuleWithOperations::default()
        };
        let variable = |&(name, expression): &(&str, &str)| Variable {
            name: name.into(),
            expression: expression.into(),
        };
        let validation = Validation {
            expression: format!("({}) || {}.allowed()", self.exempt, self.check),
            message_expression: Some(self.message.into()),
            reason: Some("Forbidden".into()),
            ..Validation::default()
        };
        let spec = ValidatingAdmissionPolicySpec {
            failure_policy: Some("Fail".into()),
            match_constraints: Some(MatchResources {
                resource_rules: Some(vec![rule]),
                ..MatchResources::default()
            }),
            variables: (!self.variables.is_empty())
                .then(|| self.variables.iter().map(variable).collect()),
            validations: Some(vec![validation]),
            ..ValidatingAdmissionPolicySpec::default()
        };
        // The conversions serve the k8s-openapi versions in which these fields are optional, and the others.
        let binding = ValidatingAdmissionPolicyBindingSpec {
            policy_name: name.into(),
            validation_actions: vec!["Deny".to_owned()].into(),
            ..ValidatingAdmissionPolicyBindingSpec::default()
        };
        Policy {
            policy: ValidatingAdmissionPolicy {
                metadata: metadata.clone(),
                spec: Some(spec),
                status: None,
            },
            binding: ValidatingAdmissionPolicyBinding {
                metadata,
                spec: binding.into(),
            },
        }
    }
}
