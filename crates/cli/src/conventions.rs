//! What every command has in common: its exit codes, and how it reads a duration.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;

/// The exit code of a command that has worked, and found a failure or a difference.
pub const FOUND: u8 = 3;

/// What a shell reports after Ctrl-C.
pub const INTERRUPTED: u8 = 130;

/// Reads the value of a flag such as `--timeout`.
///
/// # Errors
/// If it is negative, or no duration.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = if text == "0" {
        Some(SignedDuration::ZERO)
    } else {
        text.parse().ok()
    };
    (signed.and_then(|signed| signed.try_into().ok()))
        .ok_or("expected a duration such as 90s, 5m or 1h30m")
}
