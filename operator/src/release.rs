//! The flags of `apply`, `diff`, `history` and `rollback`.

use std::{io, path::PathBuf, process::ExitCode, time::Duration};

use windlass_cli::{
    Format,
    conventions::{FOUND, duration},
    release::{Manifests, Release, Rendered, Settings},
};

use crate::{cluster_args::NamespacedArgs, process::print, wait::exit_code};

/// Which release.
#[derive(clap::Args)]
struct Target {
    /// The name of the release, which is that of its Tasklet
    name: String,

    #[command(flatten)]
    cluster: NamespacedArgs,
}

impl Target {
    async fn open(&self) -> anyhow::Result<Release> {
        let (connection, namespace) = self.cluster.connect().await?;
        Release::open(&connection, &namespace, &self.name).await
    }
}

/// What the release is made from.
#[derive(clap::Args)]
struct Input {
    /// Manifests in YAML or JSON, folders of them, or - for standard input
    #[arg(short, long, value_name = "PATH", group = "source")]
    filename: Vec<PathBuf>,

    /// Also read the folders within folders
    #[arg(short = 'R', long)]
    recursive: bool,

    /// The account that applies the objects [default: the release's present one, or the operator's default]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,

    /// Take over objects that exist and aren't the release's
    #[arg(long)]
    adopt: bool,
}

impl Input {
    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        (settings.service_account, settings.adopt) = (self.service_account.clone(), self.adopt);
        settings
    }

    fn render(&self, target: &Target, settings: &Settings) -> anyhow::Result<Rendered> {
        let manifests = Manifests::read(&self.filename, self.recursive)?;
        let rendered = manifests.render(&target.name, target.cluster.namespace(), settings)?;
        rendered
            .warnings
            .iter()
            .for_each(|warning| eprintln!("Warning: {warning}"));
        Ok(rendered)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Yaml {
    Yaml,
}

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("source").required(true),
    after_help = "Exits with 0 once the release is ready, and with 3 if a step fails or the time is up. Ctrl-C stops only the watching."
)]
pub(crate) struct ApplyArgs {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    input: Input,

    /// Take over this Helm release as it is, and retire Helm's record of it
    #[arg(
        long,
        value_name = "RELEASE",
        group = "source",
        conflicts_with = "rollback_on_failure"
    )]
    from_helm: Option<String>,

    /// How long to wait, and how long each step may take, such as 90s or 15m [default: 10m for each step]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,

    /// Go back to the last revision that succeeded, if this one doesn't
    #[arg(long)]
    rollback_on_failure: bool,

    /// Print the Secrets and the Tasklet, and store nothing. With -f it needs no cluster
    #[arg(long)]
    dry_run: bool,

    /// The form in which --dry-run prints
    #[arg(short, long, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Yaml>,
}

pub(crate) async fn apply(args: ApplyArgs) -> anyhow::Result<ExitCode> {
    let (target, mut settings, mut out) = (&args.target, args.input.settings(), io::stdout());
    (settings.timeout, settings.rollback_on_failure) = (args.timeout, args.rollback_on_failure);
    let rendered = match &args.from_helm {
        None => args.input.render(target, &settings)?,
        Some(name) if args.dry_run => {
            target
                .open()
                .await?
                .rendered_from_helm(name, &settings, &mut io::stderr())
                .await?
        }
        Some(name) => {
            return exit_code(
                target.open().await?.take_over(name, &settings, &mut out),
                FOUND,
            )
            .await;
        }
    };
    if args.dry_run {
        return print(&rendered.to_yaml()).map(|()| ExitCode::SUCCESS);
    }
    exit_code(target.open().await?.apply(&rendered, &mut out), FOUND).await
}

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("source").required(true),
    after_help = "Exits with 0 if nothing would change, and with 3 if anything would, or would be refused."
)]
pub(crate) struct DiffArgs {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    input: Input,
}

pub(crate) async fn diff(args: DiffArgs) -> anyhow::Result<ExitCode> {
    let rendered = args.input.render(&args.target, &args.input.settings())?;
    let diff = args.target.open().await?.diff(&rendered).await?;
    print(&diff.to_string())?;
    Ok(if diff.is_empty() {
        ExitCode::SUCCESS
    } else {
        FOUND.into()
    })
}

#[derive(clap::Args)]
pub(crate) struct HistoryArgs {
    #[command(flatten)]
    target: Target,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) async fn history(args: HistoryArgs) -> anyhow::Result<ExitCode> {
    let history = args.target.open().await?.history().await?;
    print(&args.output.render(&history)?).map(|()| ExitCode::SUCCESS)
}

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 once the release is ready, and with 3 if a step fails or the time is up."
)]
pub(crate) struct RollbackArgs {
    #[command(flatten)]
    target: Target,

    /// The number that `windlass history` shows [default: the last earlier one that succeeded]
    revision: Option<u64>,

    /// How long to wait, such as 90s or 15m [default: until a step fails]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

pub(crate) async fn rollback(args: RollbackArgs) -> anyhow::Result<ExitCode> {
    let release = args.target.open().await?;
    exit_code(
        release.rollback(args.revision, args.timeout, &mut io::stdout()),
        FOUND,
    )
    .await
}
