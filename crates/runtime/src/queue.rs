use std::{
    collections::HashSet,
    error::Error,
    fmt::Display,
    hash::Hash,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, channel::mpsc};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::Instrument;

use crate::{Backoff, Cache, Cacheable, Next, attempt::Attempts, slots::Slots};

/// Longer timers are cut to this. Waking early is harmless, and tokio's timers have a maximum.
const LONGEST_TIMER: Duration = Duration::from_hours(24);

/// The keys that need reconciling. Clones share the queue.
///
/// It is kube's scheduler without its store: pushes of one key are merged, and no key runs twice at
/// once. Unlike with kube's `Controller`, a key needn't name an object that exists, and the
/// reconciler reads a [`Cache`] that includes its own writes.
///
/// It runs 32 keys at once. Reconciles that hang, as on a dead webhook, give up their places, so that
/// other keys don't wait for them. Even then no more than 256 run, and 192 of one namespace.
///
/// ```
/// use k8s_openapi::api::core::v1::Secret;
/// use windlass_runtime::{Key, Manager, Queue};
///
/// /// Reconciles the resource that a Secret's label names, whenever that Secret changes.
/// fn queue(manager: &mut Manager) -> Queue<Key> {
///     let queue = Queue::new();
///     queue.follow(&manager.cache::<Secret>(), |secret| {
///         let app = secret.metadata.labels.as_ref()?.get("example.com/app")?;
///         Some(Key::beside(secret, app))
///     });
///     queue
/// }
/// ```
pub struct Queue<T> {
    sender: mpsc::UnboundedSender<ScheduleRequest<T>>,
    receiver: Arc<Mutex<Option<mpsc::UnboundedReceiver<ScheduleRequest<T>>>>>,
    delay: Duration,
}

impl<T: Clone + Display + Eq + Hash + Send + Sync + 'static> Queue<T> {
    /// An empty queue.
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded();
        Self {
            sender,
            receiver: Arc::new(Mutex::new(Some(receiver))),
            delay: Duration::ZERO,
        }
    }

    /// The same queue, but what is pushed through this handle waits that long, so that one reconcile
    /// takes in a flurry of changes. Later pushes don't put it off.
    #[must_use]
    pub fn delayed(&self, delay: Duration) -> Self {
        Self {
            delay,
            ..self.clone()
        }
    }

    /// Asks for a reconcile of `key`.
    pub fn push(&self, key: T) {
        self.push_after(key, self.delay);
    }

    /// Pushes the keys that an object of `cache` concerns, before and after each change of it.
    pub fn follow<K: Cacheable, I>(
        &self,
        cache: &Cache<K>,
        keys: impl Fn(&K) -> I + Send + Sync + 'static,
    ) where
        I: IntoIterator<Item = T>,
    {
        let queue = self.clone();
        cache.on_change(move |before, after| {
            let mut seen = HashSet::new();
            for key in before.into_iter().chain(after).flat_map(&keys) {
                if seen.insert(key.clone()) {
                    queue.push(key);
                }
            }
        });
    }

    fn push_after(&self, key: T, delay: Duration) {
        let request = ScheduleRequest {
            message: key,
            run_at: Instant::now() + delay.min(LONGEST_TIMER),
        };
        // It fails only once the queue has stopped, when the key no longer matters.
        let _ = self.sender.unbounded_send(request);
    }

    /// Reconciles keys until `stop` resolves, then lets the running reconciles finish.
    pub(crate) async fn work<F, Fut, E>(
        self,
        attempts: Attempts,
        reconcile: F,
        stop: impl Future<Output = ()>,
    ) where
        F: Fn(T) -> Fut,
        Fut: Future<Output = Result<Next, E>> + Send + 'static,
        E: Error + Send + 'static,
    {
        let controller = attempts.controller();
        let Some(requests) = self.receiver.lock().take() else {
            tracing::error!(controller, "the queue already has a controller");
            return;
        };
        let (mut due, mut stop) = (pin!(scheduler(requests)), pin!(stop));
        let backoff = Backoff::default();
        let mut slots = Slots::new();
        let mut tasks = JoinSet::new();
        loop {
            let stall = slots.stalls_at();
            // Polled even when there is no room, so that pushes are merged and don't pile up.
            let next = async {
                due.as_mut()
                    .hold_unless(|key| slots.admits(key))
                    .next()
                    .await
            };
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(Ok((key, next))) = tasks.join_next() => {
                    slots.finish(&key, Instant::now());
                    match next {
                        Some(next) => {
                            backoff.succeeded(&key);
                            if let Next::After(delay) = next {
                                self.push_after(key, delay);
                            }
                        }
                        None => self.push_after(key.clone(), backoff.failed(key)),
                    }
                }
                Some(key) = next => {
                    let pulse = slots.start(key.clone(), Instant::now());
                    let span = tracing::info_span!("reconcile", controller, %key);
                    // What `reconcile` does before it returns its future can panic too.
                    let begun = catch_unwind(AssertUnwindSafe(|| reconcile(key.clone())));
                    let attempt =
                        attempts.clone().run(async { begun.unwrap_or_else(|panic| resume_unwind(panic)).await });
                    tasks.spawn(pulse.follow(attempt).map(|next| (key, next)).instrument(span));
                }
                () = sleep_until(stall.unwrap_or_else(Instant::now)), if stall.is_some() => slots.review(Instant::now()),
            }
        }
        // Not `join_all`, which panics if the runtime is shutting down and has cancelled a task.
        while tasks.join_next().await.is_some() {}
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self {
            sender: self.sender.clone(),
            receiver: self.receiver.clone(),
            delay: self.delay,
        }
    }
}

impl<T: Clone + Display + Eq + Hash + Send + Sync + 'static> Default for Queue<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::{Key, metrics::Metrics};

    /// Works the queue for a minute of paused time, and returns when each reconcile started.
    async fn starts<T, F, Fut>(queue: Queue<T>, reconcile: F) -> Vec<(T, Duration)>
    where
        T: Clone + Display + Eq + Hash + Send + Sync + 'static,
        F: Fn(T, usize) -> Fut,
        Fut: Future<Output = Result<Next, std::fmt::Error>> + Send + 'static,
    {
        let (origin, log) = (Instant::now(), Mutex::new(Vec::new()));
        let logging = |key: T| {
            let mut log = log.lock();
            let earlier = log.iter().filter(|(other, _)| *other == key).count();
            log.push((key.clone(), origin.elapsed()));
            reconcile(key, earlier)
        };
        queue
            .work(
                Attempts::new("test", &Metrics::default()),
                logging,
                sleep(Duration::from_mins(1)),
            )
            .await;
        log.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn pushes_during_a_reconcile_merge_into_one_after_it() {
        let queue = Queue::new();
        queue.push("a");
        let log = starts(queue.clone(), |key, earlier| {
            if earlier == 0 {
                (0..5).for_each(|_| queue.push(key));
            }
            sleep(Duration::from_secs(10)).map(|()| Ok(Next::OnChange))
        })
        .await;
        assert_eq!(
            log.iter().map(|(_, at)| at.as_secs()).collect::<Vec<_>>(),
            [0, 10]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn delayed_pushes_merge_and_are_not_put_off_by_later_ones() {
        let queue = Queue::new();
        let delayed = queue.delayed(Duration::from_secs(10));
        tokio::spawn(async move {
            for _ in 0..5 {
                delayed.push("a");
                sleep(Duration::from_secs(3)).await;
            }
        });
        let log = starts(queue, |_, _| async { Ok(Next::OnChange) }).await;
        let seconds: Vec<_> = log.iter().map(|(_, at)| at.as_secs()).collect();
        assert_eq!(seconds, [10, 22]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_before_the_future_exists_does_not_end_the_queue() {
        let queue = Queue::new();
        queue.push("a");
        let log = starts(queue, |_, earlier| {
            assert!(earlier > 0, "planted");
            async { Ok(Next::OnChange) }
        })
        .await;
        assert_eq!(log.len(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_or_panicking_key_backs_off_and_harms_no_other() {
        let queue = Queue::new();
        for key in ["fails", "panics", "timed"] {
            queue.push(key);
        }
        let log = starts(queue, |key, earlier| async move {
            match key {
                "fails" => Err(std::fmt::Error),
                "panics" if earlier == 0 => panic!("planted"),
                "timed" => Ok(Next::After(Duration::from_secs(25))),
                _ => Ok(Next::After(Duration::MAX)),
            }
        })
        .await;
        let count = |wanted| log.iter().filter(|(key, _)| *key == wanted).count();
        assert!((12..=14).contains(&count("fails")), "{log:?}");
        assert_eq!((count("panics"), count("timed")), (2, 3));
    }

    /// Keys named `healthy` take 10 ms, and the others hang for 30 s, again and again. Returns how long
    /// the healthy one waited, and how many ran at once.
    async fn among_hanging(hanging: Vec<Key>, healthy: Key, at: Duration) -> (Duration, usize) {
        let queue = Queue::new();
        for key in hanging {
            queue.push(key);
        }
        queue.delayed(at).push(healthy.clone());
        let log = starts(queue, |key, _| async move {
            if key.name == "healthy" {
                sleep(Duration::from_millis(10)).await;
                return Ok(Next::OnChange);
            }
            sleep(Duration::from_secs(30)).await;
            Err(std::fmt::Error)
        })
        .await;
        let started = log.iter().find(|(key, _)| *key == healthy).unwrap().1;
        let first = log
            .iter()
            .filter(|(key, at)| *key != healthy && at.as_secs() < 30);
        (started.saturating_sub(at), first.count())
    }

    fn keys(namespaces: &[&str], count: usize) -> Vec<Key> {
        let of = |namespace| (0..count).map(move |n| Key::namespaced(namespace, n.to_string()));
        namespaces.iter().copied().flat_map(of).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn hanging_keys_hold_up_no_healthy_one() {
        // As they begin to hang, while they do, and as they are retried.
        for at in [1, 3000, 30_050].map(Duration::from_millis) {
            let (waited, _) =
                among_hanging(keys(&["a"], 40), Key::namespaced("a", "healthy"), at).await;
            assert!(waited <= Duration::from_millis(110), "{waited:?} at {at:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn concurrency_is_bounded_and_no_namespace_takes_all_of_it() {
        let (healthy, at) = (Key::namespaced("z", "healthy"), Duration::from_secs(4));
        let outcome = among_hanging(keys(&["a"], 1000), healthy.clone(), at).await;
        assert_eq!(outcome, (Duration::ZERO, 192));
        let (_, at_once) = among_hanging(keys(&["a", "b"], 150), healthy, at).await;
        assert_eq!(at_once, 256);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_that_answers_gets_no_more_at_once_for_ten_seconds() {
        let queue = Queue::new();
        for key in keys(&["a"], 64) {
            queue.push(key);
        }
        let log = starts(queue, |_, _| async {
            for _ in 0..400 {
                sleep(Duration::from_millis(50)).await;
                crate::pulse::note_answer();
            }
            Ok(Next::OnChange)
        })
        .await;
        let seconds = [31, 32].map(|index| log[index].1.as_secs());
        assert_eq!(seconds, [0, 10]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_that_moves_runs_32_at_once() {
        let queue = Queue::new();
        for key in keys(&["a"], 320) {
            queue.push(key);
        }
        let pause = Duration::from_millis(50);
        let log = starts(queue, |_, _| sleep(pause).map(|()| Ok(Next::OnChange))).await;
        assert_eq!(log.len(), 320);
        assert!(log.windows(33).all(|run| run[32].1 >= run[0].1 + pause));
    }
}
