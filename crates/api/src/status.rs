//! Lets a `Summary` be written to the status of each of our resources.

use windlass_conditions::StandardStatus;

use crate::{navarchos, paralus, pvpool};

macro_rules! standard_status {
    ($condition:ty: $($status:ty),+) => {$(
        impl StandardStatus for $status {
            type Condition = $condition;

            fn conditions_mut(&mut self) -> &mut Vec<$condition> {
                &mut self.conditions
            }

            fn set_observed_generation(&mut self, generation: i64) {
                self.observed_generation = generation;
            }
        }
    )+};
}

standard_status!(pvpool::PoolCondition: pvpool::PoolStatus, pvpool::CheckoutStatus);
standard_status!(navarchos::RolloutCondition: navarchos::NodeRolloutStatus, navarchos::NodeReplacementStatus, navarchos::NodeRolloutScheduleStatus);
standard_status!(paralus::StageCondition: paralus::TaskStatus, paralus::TaskletStatus, paralus::NamespaceStatus);
