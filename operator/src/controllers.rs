use std::fmt;

use clap::{ValueEnum, builder::NonEmptyStringValueParser};
use windlass_api::Bundle;
use windlass_runtime::{Manager, Namespaces, Rights};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Controller {
    /// Pool and Checkout
    Pools,
    /// Task, Tasklet and Namespace
    Steps,
    /// NodeRollout, NodeReplacement and NodeRolloutSchedule
    Rollouts,
}

/// Which controllers run, and where.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The controllers to run. Only their CRDs and rights are needed
    #[arg(
        long,
        env = "WINDLASS_CONTROLLERS",
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "pools,steps,rollouts"
    )]
    controllers: Vec<Controller>,

    /// Work only in these namespaces, such as shop,ci [default: all]
    #[arg(long, env = "WINDLASS_NAMESPACES", value_name = "LIST")]
    namespaces: Option<Namespaces>,
}

/// The controllers, and their settings.
#[derive(clap::Args)]
pub(crate) struct ControllerArgs {
    #[command(flatten)]
    pub(crate) selection: Selection,

    /// The image of the no-op Job that gets a spare provisioned when its storage class waits for a
    /// consumer and its pool has no initJob
    #[arg(long, env = "WINDLASS_DEFAULT_INIT_IMAGE", value_name = "IMAGE")]
    #[arg(default_value = windlass_pvpool::DEFAULT_INIT_IMAGE, value_parser = NonEmptyStringValueParser::new())]
    default_init_image: String,

    /// The service account that steps act as, in their resource's namespace, if it names none
    #[arg(long, env = "WINDLASS_DEFAULT_SERVICE_ACCOUNT", value_name = "NAME")]
    #[arg(default_value = "default", value_parser = NonEmptyStringValueParser::new())]
    default_service_account: String,

    /// The namespace of the Lease that records the nodes in progress. All operators of a cluster
    /// must use the same
    #[arg(long, env = "WINDLASS_SLOTS_NAMESPACE", value_name = "NAME")]
    #[arg(default_value_t = windlass_rollout::Options::default().slots_namespace, value_parser = NonEmptyStringValueParser::new())]
    slots_namespace: String,
}

impl Selection {
    /// Each once, however often it is named.
    fn enabled(&self) -> impl Iterator<Item = Controller> {
        let all = Controller::value_variants().iter().copied();
        all.filter(|controller| self.controllers.contains(controller))
    }

    pub(crate) fn namespaces(&self) -> Namespaces {
        self.namespaces.clone().unwrap_or_default()
    }

    pub(crate) fn rights(&self, rollouts: &windlass_rollout::Options) -> Rights {
        let rights = |controller| match controller {
            Controller::Pools => windlass_pvpool::rights(),
            Controller::Steps => windlass_steps::rights(),
            Controller::Rollouts => windlass_rollout::rights(rollouts),
        };
        self.enabled().map(rights).collect()
    }

    pub(crate) fn bundle(&self) -> Bundle {
        let bundle = |controller| match controller {
            Controller::Pools => windlass_api::pvpool::bundle(),
            Controller::Steps => windlass_api::paralus::bundle(),
            Controller::Rollouts => windlass_api::navarchos::bundle(),
        };
        self.enabled().map(bundle).collect()
    }
}

/// As the flag's value.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self
            .enabled()
            .filter_map(|controller| controller.to_possible_value());
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        f.write_str(&names.join(","))
    }
}

impl ControllerArgs {
    pub(crate) fn rollout_options(&self) -> windlass_rollout::Options {
        let mut options = windlass_rollout::Options::default();
        options.slots_namespace.clone_from(&self.slots_namespace);
        options
    }

    pub(crate) fn mount(&self, manager: &mut Manager) {
        for controller in self.selection.enabled() {
            match controller {
                Controller::Pools => {
                    let mut options = windlass_pvpool::Options::default();
                    options
                        .default_init_image
                        .clone_from(&self.default_init_image);
                    windlass_pvpool::mount(manager, &options);
                }
                Controller::Steps => {
                    let mut options = windlass_steps::Options::default();
                    options
                        .default_service_account
                        .clone_from(&self.default_service_account);
                    windlass_steps::mount(manager, &options);
                }
                Controller::Rollouts => windlass_rollout::mount(manager, &self.rollout_options()),
            }
        }
    }
}
