/// The longest name that also fits in a label value, as a Job's name must.
const MAX_LENGTH: usize = 63;

/// `<parent>-<id>`, with `parent` shortened so that the name has at most 63 characters.
///
/// `id` is kept whole, so it must be short, and it alone must make the name unique.
pub fn child_name(parent: &str, id: &str) -> String {
    let room = MAX_LENGTH.saturating_sub(id.len() + 1);
    let stem = parent[..parent.floor_char_boundary(room)].trim_end_matches(['-', '.']);
    format!("{stem}-{id}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_valid_parent_gives_a_valid_name(parent in "[a-z]{1,9}([.-][a-z0-9]{1,9}){0,24}", id in "[a-z0-9]{10}") {
            let name = child_name(&parent, &id);
            prop_assert!(name.len() <= MAX_LENGTH && name.ends_with(&id));
            prop_assert!(name.split('.').all(|part| !part.is_empty() && !part.starts_with('-') && !part.ends_with('-')));
            prop_assert_eq!(name.starts_with(&parent), parent.len() <= 52);
        }
    }
}
