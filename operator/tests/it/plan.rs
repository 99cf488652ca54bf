//! `windlass plan`.
