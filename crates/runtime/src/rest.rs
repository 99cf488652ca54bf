use std::time::Duration;

/// The pause after a pass over many objects, in proportion to what the pass cost.
///
/// Without it, each change among thousands of objects calls for a pass, and those fill a core.
///
/// ```
/// use std::time::Duration;
///
/// use windlass_runtime::Rest;
///
/// let ms = Duration::from_millis;
/// let rest = Rest { above: ms(10), times: 4, longest: ms(1000) };
/// assert_eq!(rest.after(ms(10)), None);
/// assert_eq!(rest.after(ms(50)), Some(ms(200)));
/// assert_eq!(rest.after(ms(900)), Some(ms(1000)));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Rest {
    /// A pass that costs no more than this needs no pause.
    pub above: Duration,
    /// How many times as long as the pass the pause is.
    pub times: u32,
    /// The limit of the pause.
    pub longest: Duration,
}

impl Rest {
    /// How long to pause after a pass that took `cost`, if at all.
    pub fn after(self, cost: Duration) -> Option<Duration> {
        (cost > self.above).then(|| cost.saturating_mul(self.times).min(self.longest))
    }
}
