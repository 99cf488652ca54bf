use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Cluster, ClusterBuilder, SharedCluster};

/// A few clusters for the tests that each need one to themselves, as when a test runs its own copy
/// of a controller that watches every namespace.
///
/// A cluster starts only when all the others are taken. The next test finds it as the last one left it.
///
/// ```no_run
/// use windlass_testkit::{Cluster, ClusterPool};
///
/// static CLUSTERS: ClusterPool = ClusterPool::new(3);
///
/// # async fn test() {
/// let (cluster, _turn) = CLUSTERS.take(Cluster::builder(), |_| async {}).await;
/// # }
/// ```
#[derive(Debug)]
pub struct ClusterPool {
    room: Semaphore,
    idle: Mutex<Vec<&'static SharedCluster>>,
}

/// A test's hold on a cluster of a [`ClusterPool`]. Dropping it passes the cluster on.
#[derive(Debug)]
#[must_use = "dropping a turn gives the cluster to another test"]
pub struct Turn {
    pool: &'static ClusterPool,
    cluster: &'static SharedCluster,
    _room: SemaphorePermit<'static>,
}

impl ClusterPool {
    /// A pool of at most `size` clusters.
    ///
    /// # Panics
    ///
    /// If `size` is zero.
    pub const fn new(size: usize) -> Self {
        assert!(size > 0, "a pool needs room for a cluster");
        Self {
            room: Semaphore::const_new(size),
            idle: Mutex::new(Vec::new()),
        }
    }

    /// Waits for a cluster that no other test has. The arguments are those of
    /// [`SharedCluster::get`], and are used only if a cluster has to start.
    ///
    /// # Panics
    ///
    /// If the start fails or `setup` panics.
    pub async fn take<F, Fut>(
        &'static self,
        builder: ClusterBuilder,
        setup: F,
    ) -> (&'static Cluster, Turn)
    where
        F: FnOnce(&'static Cluster) -> Fut + Send + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        let room = self.room.acquire().await;
        let idle = self.idle().pop();
        let turn = Turn {
            pool: self,
            cluster: idle.unwrap_or_else(|| Box::leak(Box::default())),
            _room: room.expect("the semaphore is never closed"),
        };
        (turn.cluster.get(builder, setup).await, turn)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<&'static SharedCluster>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.pool.idle().push(self.cluster);
    }
}
