//! Finds the cluster as kubectl does.

use std::{
    env,
    ffi::OsStr,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use windlass_manifests::{MAX_BYTES, ReadError};

/// The configuration in `file`, or else in the files of `$KUBECONFIG`, or else in `~/.kube/config`.
/// Only if there is none of these does it use the pod's service account.
///
/// # Errors
/// If a kubeconfig is named or present, and unusable. The error never quotes the file.
pub async fn load(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let files = match file {
        Some(path) => vec![path.into()],
        None => default_files(
            &env::var_os("KUBECONFIG").unwrap_or_default(),
            env::home_dir(),
        ),
    };
    if files.is_empty() {
        if let Some(context) = context {
            bail!("there is no kubeconfig in which to find the context {context}");
        }
        return Config::incluster().context("there is no kubeconfig, and no pod's account");
    }
    let mut merged = Kubeconfig::default();
    for file in &files {
        merged = (read(file).and_then(|next| Ok(merged.merge(next)?)))
            .with_context(|| format!("no usable kubeconfig in {}", file.display()))?;
    }
    let options = KubeConfigOptions {
        context: context.map(Into::into),
        ..KubeConfigOptions::default()
    };
    Config::from_custom_kubeconfig(merged, &options)
        .await
        .context("can't use the kubeconfig")
}

/// The files that must be usable. Only if there is none is the pod's own cluster meant.
fn default_files(variable: &OsStr, home: Option<PathBuf>) -> Vec<PathBuf> {
    let is_present = |path: &PathBuf| {
        !path.symlink_metadata().is_err_and(|error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        })
    };
    let mut named: Vec<_> = env::split_paths(variable).collect();
    named.retain(|path| !path.as_os_str().is_empty());
    if named.is_empty() {
        let standard = home.map(|home| home.join(".kube/config"));
        return Vec::from_iter(standard.filter(is_present));
    }
    // kubectl passes over the missing files of a list.
    if named.iter().any(is_present) {
        named.retain(is_present);
    }
    named
}

fn read(file: &Path) -> anyhow::Result<Kubeconfig> {
    ensure!(file.metadata()?.len() <= MAX_BYTES, ReadError::TooLarge);
    Kubeconfig::read_from(file).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        // The parser's own message has an excerpt, which may show a token.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(at) => anyhow!(
                "it is malformed at line {}, column {}",
                at.line(),
                at.column()
            ),
            None => anyhow!("it is malformed"),
        },
        other => other.into(),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_pods_cluster_is_meant_only_if_no_file_is_named_or_present() -> anyhow::Result<()> {
        let home = tempfile::tempdir()?;
        let files = |variable: &[&Path]| {
            default_files(
                &env::join_paths(variable).unwrap(),
                Some(home.path().into()),
            )
        };
        let (standard, missing) = (home.path().join(".kube/config"), home.path().join("no"));
        assert!(files(&[]).is_empty());
        assert_eq!(files(&[&missing]), [&*missing]);

        fs::create_dir(home.path().join(".kube"))?;
        std::os::unix::fs::symlink(&missing, &standard)?;
        assert_eq!(files(&[]), [&*standard], "a broken link is present");
        assert_eq!(files(&[&missing]), [&*missing]);
        assert_eq!(files(&[&missing, &standard]), [&*standard]);
        Ok(())
    }
}
