use std::error::Error;

/// The questions that reconcilers ask of a [`kube::Error`].
pub trait ErrorExt: sealed::Sealed {
    /// The HTTP status, if the server answered.
    fn code(&self) -> Option<u16>;

    /// The server's message, or the chain of causes, on one line and without kube's debug dump.
    fn describe(&self) -> String;

    /// The object isn't there.
    fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A precondition failed, or the name is taken: the request was based on an old view.
    fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The server turned the request itself down, so sending it again at once is pointless.
    fn is_refusal(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 405 | 413 | 422))
    }

    /// The write may have been applied although it didn't succeed.
    fn is_ambiguous(&self) -> bool {
        self.code().is_none_or(|code| code >= 500)
    }
}

impl ErrorExt for kube::Error {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Api(status) => Some(status.code),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        describe(self)
    }
}

pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error and its causes on one line, each said once, and without kube's debug dump.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in chain(error) {
        match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => {
                parts.push(status.message.clone());
                break;
            }
            // These only repeat their source, after a prefix that means nothing to a reader.
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => continue,
            _ => {}
        }
        let text = cause.to_string();
        if !parts.last().is_some_and(|last| last.contains(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for kube::Error {}
}
