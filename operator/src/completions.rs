use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "Example, for ~/.bashrc: source <(windlass completions bash)")]
pub(crate) struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub(crate) fn script(args: &Args, mut command: clap::Command) -> String {
    // Given standard output, the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "windlass", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
