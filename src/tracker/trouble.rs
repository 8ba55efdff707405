//! Reads that keep failing while the connection works, as when the provider fails on one repository or one build.

use crate::provider::{Error, ErrorKind};

/// Fewer are a hiccup, and not worth a write to the status of every request.
const LASTING: u32 = 3;

/// The failures of one kind of read since it last worked.
#[derive(Default)]
pub(super) struct Trouble {
    failures: u32,
    /// The first failure's words. Those that follow vary, and each change would be written to a status.
    cause: Box<str>,
}

impl Trouble {
    /// Counts a failure. True if that changes [`Self::lasting`].
    pub fn note(&mut self, error: &Error) -> bool {
        let lasted = self.lasting().is_some();
        match (error.kind, self.failures) {
            // The connection's own status tells of these.
            (ErrorKind::Unreachable | ErrorKind::Unauthorized, _) => *self = Self::default(),
            (_, 0) => *self = Self { failures: 1, cause: error.message.as_str().into() },
            (_, failures) => self.failures = failures.saturating_add(1),
        }
        lasted != self.lasting().is_some()
    }

    pub fn lasting(&self) -> Option<&str> {
        (self.failures >= LASTING).then_some(&self.cause)
    }
}
