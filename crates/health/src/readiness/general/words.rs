//! What the words in a status mean.
//!
//! Controllers name their states and conditions freely, but from a small vocabulary. Reading
//! `BackupFailed`, `backup_failed` and `Backup failed` word by word covers kinds that we never saw.

/// What a state says about an object, or a condition's type says while it is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tone {
    /// It has arrived.
    Good,
    /// It is on its way.
    Busy,
    /// It lacks something, which may be normal early on.
    Lacking,
    /// Something went wrong.
    Bad,
}

const GOOD: &str = "accepted active admitted applied approved attached available bound complete \
    completed compliant configured connected created deployed done established exists finished green healthy \
    initialized installed issued ok online operational programmed provisioned published reachable \
    ready reconciled registered resolved running serving stable started succeeded success \
    successful successfully sync synced synchronized up updated valid validated verified";

/// Steady states that would otherwise be taken for work under way by their ending.
const STEADY: &str = "accepting existing forwarding leading listening monitoring passing \
    replicating streaming watching working";

/// Words that end like work under way, and mostly name a thing.
const NOUNS: &str = "alerting billing binding during everything logging mapping messaging networking \
    nothing peering routing something staging string tracing warning";

const BUSY: &str = "awaiting init inprogress new pending progress queued requested submitted wait";

const LACKING: &str = "blocked degraded disconnected down inactive incomplete inconclusive \
    insufficient mismatch missing offline orphan orphaned outdated partial partially stale unknown \
    warn yellow";

const BAD: &str = "abort aborted backoff broken canceled cancelled conflict conflicted crash \
    crashed critical denied err error errored errors exceeded exception expired fail failed \
    failing failure failures fatal fault faulted forbidden invalid irrecoverable lost \
    misconfigured red refused rejected stalled stuck timedout timeout unable unauthorized \
    unrecoverable unschedulable unsupported";

/// The words of a name or a sentence, in lower case.
pub(super) struct Words(Vec<String>);

impl Words {
    pub(super) fn of(text: &str) -> Self {
        let mut words = Vec::new();
        for run in text.split(|c: char| !c.is_ascii_alphabetic()) {
            let letters = run.as_bytes();
            let is_lower = |at: usize| letters.get(at).is_some_and(u8::is_ascii_lowercase);
            // `DNSReady` breaks before the last capital of the acronym.
            let starts_word = |at| !is_lower(at) && (is_lower(at - 1) || is_lower(at + 1));
            let mut start = 0;
            for end in (1..=run.len()).filter(|&at| at == run.len() || starts_word(at)) {
                words.push(run[start..end].to_ascii_lowercase());
                start = end;
            }
        }
        Self(words)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether any word is in a list that is separated by spaces.
    pub(super) fn has(&self, list: &str) -> bool {
        self.0.iter().any(|word| is_in(list, word))
    }

    /// Whether the last word is in a list that is separated by spaces.
    pub(super) fn ends_in(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| is_in(list, word))
    }

    /// Whether they say that nobody asked for something: `Disabled`, `NotRequired`.
    pub(super) fn is_switched_off(&self) -> bool {
        self.has("disabled skipped")
            || (self.has("not")
                && self.ends_in("applicable enabled needed requested required used"))
    }

    /// Whether they name something achieved, as `Propagated`, `Discoverable` and `UpToDate` do.
    pub(super) fn is_achievement(&self) -> bool {
        let is_participle =
            |word: &String| word.len() > 4 && (word.ends_with("ed") || word.ends_with("able"));
        self.tone() == Some(Tone::Good) || self.0.iter().any(is_participle)
    }

    /// The worst that any word says. `ProvisioningSucceeded` is good, though, since the last word
    /// tells how the work ended.
    pub(super) fn tone(&self) -> Option<Tone> {
        let tones: Vec<_> = self.0.iter().map(|word| tone(word)).collect();
        let has = |tone| tones.contains(&Some(tone));
        if let Some(at) = self.0.iter().position(|word| is_in(NEGATIONS, word)) {
            return match tones[at..].iter().flatten().next() {
                _ if self.is_switched_off() => None,
                _ if tones[..at].contains(&Some(Tone::Bad)) => Some(Tone::Bad),
                Some(Tone::Bad | Tone::Lacking) => Some(Tone::Good),
                Some(Tone::Good) => Some(Tone::Lacking),
                _ => self.has("found matching not").then_some(Tone::Lacking),
            };
        }
        if has(Tone::Bad) {
            Some(Tone::Bad)
        } else if has(Tone::Lacking) {
            Some(Tone::Lacking)
        } else if self.has("awaiting pending wait waiting") {
            Some(Tone::Busy)
        } else if tones.last() == Some(&Some(Tone::Good)) && !self.has("being") {
            // `SettingUp` and `ScalingUp` are still at work.
            Some(if has(Tone::Busy) && self.ends_in("up started") {
                Tone::Busy
            } else {
                Tone::Good
            })
        } else {
            [Tone::Busy, Tone::Good].into_iter().find(|&tone| has(tone))
        }
    }
}

const NEGATIONS: &str = "no non not out without";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn tone(word: &str) -> Option<Tone> {
    let is_opposite = |prefix| {
        word.strip_prefix(prefix)
            .is_some_and(|rest| is_in(GOOD, rest))
    };
    if is_in(GOOD, word) || is_in(STEADY, word) {
        Some(Tone::Good)
    } else if is_in(BAD, word) {
        Some(Tone::Bad)
    } else if is_in(LACKING, word) || ["un", "non", "not", "outof"].into_iter().any(is_opposite) {
        Some(Tone::Lacking)
    } else if is_in(BUSY, word) || (word.len() > 5 && word.ends_with("ing") && !is_in(NOUNS, word))
    {
        Some(Tone::Busy)
    } else {
        None
    }
}
