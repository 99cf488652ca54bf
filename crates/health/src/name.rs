//! Kubernetes' rules for names.
//!
//! ```
//! use windlass_health::name;
//!
//! assert!(name::is_dns_subdomain("web.shop") && !name::is_dns_label("web.shop"));
//! assert!(name::is_built_in_group("networking.k8s.io"));
//! assert!(!name::is_built_in_group("gateway.networking.k8s.io"));
//! ```

fn is_made_of(text: &str, inner: &[char]) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || inner.contains(&c))
}

/// Whether a namespace can have this name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

/// Whether an object of most kinds can have this name.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(char::is_uppercase)
        && text.split('.').all(|part| is_made_of(part, &['-']))
}

/// Whether it can be the value of a label, other than the empty one.
pub fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, &['-', '_', '.'])
}

/// Whether it can be the key of a label, or a finalizer.
pub fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => is_dns_subdomain(domain) && is_label_value(name),
        None => is_label_value(text),
    }
}

/// Whether the API server itself has the group, so that nothing can change its schemas.
pub fn is_built_in_group(group: &str) -> bool {
    const OWN: [&str; 18] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
        "storagemigration",
    ];
    !group.contains('.') || (group.strip_suffix(".k8s.io")).is_some_and(|own| OWN.contains(&own))
}
