//! A taint that keeps pods off a node.

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Taint<S> {
    pub(crate) key: S,
    pub(crate) value: S,
    pub(crate) effect: S,
}

impl Taint<&'static str> {
    pub(crate) const CORDONED: Self = Self::no_schedule("node.kubernetes.io/unschedulable");
    pub(crate) const NOT_READY: Self = Self::no_schedule("node.kubernetes.io/not-ready");

    const fn no_schedule(key: &'static str) -> Self {
        Self {
            key,
            value: "",
            effect: "NoSchedule",
        }
    }
}
