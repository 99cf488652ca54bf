use clap::{
    ArgAction,
    builder::{BoolishValueParser, NonEmptyStringValueParser},
};
use windlass_runtime::{Connection, Election};

/// Navarchos's flags for leader election.
#[derive(clap::Args)]
pub(crate) struct ElectionArgs {
    /// Work only while holding a Lease, so that several copies can run
    #[arg(
        long = "leader-election",
        env = "WINDLASS_LEADER_ELECTION",
        value_name = "BOOL"
    )]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", value_parser = BoolishValueParser::new())]
    is_enabled: bool,

    /// The name of that Lease
    #[arg(
        long = "leader-election-id",
        env = "WINDLASS_LEADER_ELECTION_ID",
        value_name = "NAME"
    )]
    #[arg(default_value = "windlass", value_parser = NonEmptyStringValueParser::new())]
    lease: String,

    /// The namespace of that Lease [default: the pod's, or that of the kubeconfig's context]
    #[arg(
        long = "leader-election-namespace",
        env = "WINDLASS_LEADER_ELECTION_NAMESPACE",
        value_name = "NAME"
    )]
    lease_namespace: Option<String>,
}

impl ElectionArgs {
    pub(crate) fn election(&self, connection: &Connection) -> Option<Election> {
        let client = connection.client();
        let namespace = self
            .lease_namespace
            .as_deref()
            .filter(|namespace| !namespace.is_empty());
        // In a pod, this is the pod's name.
        let candidate = std::env::var("HOSTNAME").unwrap_or_else(|_| "windlass".into());
        self.is_enabled.then(|| {
            Election::new(
                connection,
                namespace.unwrap_or(client.default_namespace()),
                &self.lease,
                &candidate,
            )
        })
    }
}
