//! The operator's image, made without a container engine.

mod archive;

use std::{
    env::consts,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};

pub(crate) use self::archive::TAG;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write the archive, for `docker load`, `kind load image-archive`, `ctr import` or `skopeo copy`.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[derive(Clone, Copy)]
pub(crate) enum Profile {
    /// As it is shipped. Optimising the whole program takes a quarter of an hour on two cores.
    Release,
    Dev,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    write(&args.out, Profile::Release)?;
    println!("{} holds the image {TAG}", args.out.display());
    Ok(())
}

/// The file appears whole or not at all.
pub(crate) fn write(out: &Path, profile: Profile) -> anyhow::Result<()> {
    let architecture = match (consts::OS, consts::ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        (os, arch) => bail!(
            "the image is for the host, which must be Linux on x86_64 or aarch64, not {os} on {arch}"
        ),
    };
    let failure = || format!("can't write {}", out.display());
    // Before the build, which takes minutes.
    let folder = std::path::absolute(out).with_context(failure)?;
    let draft = tempfile::NamedTempFile::new_in(folder.parent().unwrap_or(&folder));
    let draft = draft.with_context(failure)?;
    let binary = fs::read(build(profile)?).context("can't read the operator's binary")?;
    archive::write(draft.as_file(), &binary, architecture).with_context(failure)?;
    draft.persist(out).with_context(failure)?;
    Ok(())
}

/// Builds the operator, linked statically.
pub(crate) fn build(profile: Profile) -> anyhow::Result<PathBuf> {
    let profile = match profile {
        Profile::Release => "release",
        Profile::Dev => "dev",
    };
    let command = format!(
        "rustc --profile {profile} --locked --package windlass-operator --bin windlass -- -Ctarget-feature=+crt-static -Cstrip=debuginfo"
    );
    crate::cargo::build_operator_target(&command.split(' ').collect::<Vec<_>>(), "windlass")
}
