use std::io::{self, IsTerminal};

use clap::builder::NonEmptyStringValueParser;
use windlass_cli::{
    Format,
    status::{self, Printer, Query},
};

use crate::cluster_args::NamespacedArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A kind such as pools, task or nr, or one object of it [default: every kind]
    #[arg(value_name = "KIND[/NAME]")]
    target: Option<String>,

    /// The name, if it isn't given with the kind
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,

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
    cluster: NamespacedArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let query = Query::parse(args.target.as_deref(), args.name.as_deref())?;
    let (connection, namespace) = args.cluster.connect().await?;
    let client = connection.client();
    let query = query.within((!args.all_namespaces).then_some(namespace))?;

    let is_set = |variable| std::env::var_os(variable).filter(|value| !value.is_empty());
    let (mut out, mut warnings) = (io::stdout(), io::stderr());
    let has_colour = out.is_terminal()
        && is_set("NO_COLOR").is_none()
        && is_set("TERM").is_none_or(|terminal| terminal != "dumb");
    let mut printer = Printer::new(args.output, &mut out, &mut warnings).coloured(has_colour);
    if args.watch {
        status::watch(&client, &query, &mut printer).await
    } else {
        status::show(&client, &query, &mut printer).await
    }
}
