use clap::builder::NonEmptyStringValueParser;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Node, Pod},
    rbac::v1::PolicyRule,
};
use windlass_runtime::{Manager, trim};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Controller {
    /// Pool and Checkout
    Pools,
    /// Task, Tasklet and Namespace
    Steps,
    /// NodeRollout and NodeReplacement
    Rollouts,
}

/// Which controllers run, and their settings.
#[derive(clap::Args)]
pub(crate) struct ControllerArgs {
    /// The controllers to run. Only their CRDs and rights are needed
    #[arg(
        long,
        env = "WINDLASS_CONTROLLERS",
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "pools,steps,rollouts"
    )]
    controllers: Vec<Controller>,

    /// The image of the no-op Job that gets a spare provisioned when its storage class waits for a
    /// consumer and its pool has no initJob
    #[arg(long, env = "WINDLASS_DEFAULT_INIT_IMAGE", value_name = "IMAGE")]
    #[arg(default_value = windlass_pvpool::DEFAULT_INIT_IMAGE, value_parser = NonEmptyStringValueParser::new())]
    default_init_image: String,

    /// The service account that steps act as, in their resource's namespace, if it names none
    #[arg(long, env = "WINDLASS_DEFAULT_SERVICE_ACCOUNT", value_name = "NAME")]
    #[arg(default_value = "default", value_parser = NonEmptyStringValueParser::new())]
    default_service_account: String,
}

impl ControllerArgs {
    /// Each once, however often it is named.
    fn enabled(&self) -> impl Iterator<Item = Controller> {
        let all = <Controller as clap::ValueEnum>::value_variants()
            .iter()
            .copied();
        all.filter(|controller| self.controllers.contains(controller))
    }

    pub(crate) fn rules(&self) -> Vec<PolicyRule> {
        let rules = |controller| match controller {
            Controller::Pools => windlass_pvpool::rules(),
            Controller::Steps => windlass_steps::rules(),
            Controller::Rollouts => windlass_rollout::rules(),
        };
        self.enabled().flat_map(rules).collect()
    }

    pub(crate) fn mount(&self, manager: &mut Manager) {
        manager.cache::<Pod>().trim(trim::pod);
        manager.cache::<Job>().trim(trim::job);
        if self
            .enabled()
            .any(|controller| controller != Controller::Steps)
        {
            manager.cache::<Node>().trim(trim::node);
        }
        for controller in self.enabled() {
            match controller {
                Controller::Pools => {
                    let mut options = windlass_pvpool::Options::default();
                    options
                        .default_init_image
                        .clone_from(&self.default_init_image);
                    windlass_pvpool::mount(manager, options);
                }
                Controller::Steps => {
                    let mut options = windlass_steps::Options::default();
                    options
                        .default_service_account
                        .clone_from(&self.default_service_account);
                    windlass_steps::mount(manager, &options);
                }
                Controller::Rollouts => {
                    windlass_rollout::mount(manager, &windlass_rollout::Options::default());
                }
            }
        }
    }
}
