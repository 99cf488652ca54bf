//! `windlass status`: how the operator's resources stand, and what each waits for.

mod pools;
mod rollouts;
mod snapshot;
mod source;
mod steps;
mod tree;
mod watch;

use std::io::{self, IsTerminal};

use anyhow::{bail, ensure};
use clap::builder::NonEmptyStringValueParser;

use self::source::Query;
use crate::{cluster_args::ClusterArgs, kind::Kind, output::Format};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A kind such as pools, task or nr, or one object of it [default: every kind]
    #[arg(value_name = "KIND[/NAME]")]
    target: Option<String>,

    /// The name, if it isn't given with the kind
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,

    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Go on, and print each object again when it changes
    #[arg(short, long)]
    watch: bool,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    fn target(&self) -> anyhow::Result<(Option<Kind>, Option<String>)> {
        let Some(target) = &self.target else {
            return Ok((None, None));
        };
        let (kind, name) = match (target.split_once('/'), &self.name) {
            (None, name) => (&**target, name.as_deref()),
            (Some((kind, name)), None) if !name.is_empty() && !name.contains('/') => {
                (kind, Some(name))
            }
            _ => bail!("expected KIND, KIND/NAME or KIND NAME. Give a namespace with -n"),
        };
        let kind = Kind::named(kind)?;
        ensure!(
            !(self.all_namespaces && name.is_some() && kind.is_namespaced()),
            "an object can't be found by name across all namespaces: use -n"
        );
        Ok((Some(kind), name.map(Into::into)))
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let (kind, name) = args.target()?;
    let client = args.cluster.connect().await?.client();
    let namespace = args.namespace.filter(|namespace| !namespace.is_empty());
    let query = Query {
        kind,
        name,
        namespace: (!args.all_namespaces)
            .then(|| namespace.unwrap_or_else(|| client.default_namespace().into())),
    };
    let is_set = |variable| std::env::var_os(variable).filter(|value| !value.is_empty());
    let style = tree::Style {
        namespace: query.namespace.clone(),
        has_colour: io::stdout().is_terminal()
            && is_set("NO_COLOR").is_none()
            && is_set("TERM").is_none_or(|terminal| terminal != "dumb"),
    };

    let (sources, snapshot) = query.load(&client).await?;
    if args.watch {
        return watch::follow(&query, sources, snapshot, args.output, &style).await;
    }
    let trees = snapshot.trees(&query);
    crate::print(&match args.output {
        Format::Json if query.name.is_some() => {
            serde_json::to_string_pretty(&trees.first())? + "\n"
        }
        Format::Json => format!("{:#}\n", serde_json::json!({ "items": trees })),
        Format::Text if trees.is_empty() => {
            eprintln!("No resources found{}.", query.scope(kind));
            String::new()
        }
        Format::Text => trees.iter().map(|tree| tree.render(&style)).collect(),
    })
}
