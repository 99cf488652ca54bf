//! A cache: what readers see (`handle`), what feeds it (`watch`), and writes through it (`write`).

mod guard;
mod handle;
mod held;
mod store;
mod watch;
mod write;

pub use handle::{Cache, Cacheable, Index};
pub use watch::WatchError;
