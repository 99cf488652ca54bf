use windlass_conditions::{Status, Update};

/// What a kind's main condition should say, and whether a person must act on it.
#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    pub(crate) update: Update,
    pub(crate) is_stalled: bool,
    /// Whether it deserves a warning Event.
    #[cfg_attr(
        not(feature = "controller"),
        expect(dead_code, reason = "only for Events")
    )]
    pub(crate) is_trouble: bool,
}

impl Verdict {
    pub(crate) fn new(
        type_: &str,
        status: impl Into<Status>,
        reason: &str,
        message: impl AsRef<str>,
    ) -> Self {
        Self {
            update: Update::new(type_, status, reason).message(message),
            is_stalled: false,
            is_trouble: false,
        }
    }

    pub(crate) fn trouble(self, is_stalled: bool) -> Self {
        Self {
            is_stalled,
            is_trouble: true,
            ..self
        }
    }
}
