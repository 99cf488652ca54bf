//! Rollouts on real nodes.
