//! Finding the control plane's binaries, and installing them on first use.

mod conda;
mod release;
mod versions;

use std::{
    env,
    ffi::OsString,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::PermissionsExt as _,
    path::{self, Path, PathBuf},
};

use self::{
    release::progress,
    versions::{ETCD, KUBERNETES},
};
use crate::{Error, Result, error::Context as _};

const REQUIRED: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

/// A folder that holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler.
#[derive(Clone, Debug)]
pub struct Binaries {
    dir: PathBuf,
    kubectl: Option<PathBuf>,
}

impl Binaries {
    /// The binaries in `dir`.
    ///
    /// # Errors
    ///
    /// If one is missing or not executable.
    pub fn in_dir(dir: impl AsRef<Path>) -> Result<Self> {
        Self::find(dir.as_ref(), &env::var_os("PATH").unwrap_or_default())
    }

    fn find(dir: &Path, search_path: &OsString) -> Result<Self> {
        // The components run in the cluster's folder, where a relative path means something else.
        let dir = path::absolute(dir).while_trying_to(format!("resolve {}", dir.display()))?;
        let missing: Vec<_> = REQUIRED
            .into_iter()
            .filter(|name| !is_program(&dir.join(name)))
            .collect();
        if !missing.is_empty() {
            return Err(Error::Invalid(format!(
                "{} has no executable {}",
                dir.display(),
                missing.join(", ")
            )));
        }
        let beside = Some(dir.join("kubectl")).filter(|path| is_program(path));
        Ok(Self {
            kubectl: beside.or_else(|| which("kubectl", search_path)),
            dir,
        })
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The kubectl in the folder, or else the one on `PATH`. An installed set always has one.
    pub fn kubectl(&self) -> Option<&Path> {
        self.kubectl.as_deref()
    }
}

/// Finds the binaries: in `WINDLASS_K8S_BIN`, then in the cache, and else by installing them there.
///
/// It installs from conda-forge if micromamba, mamba or conda is on `PATH`, and else from the
/// Kubernetes and etcd release downloads, checked against their published SHA-256.
#[derive(Clone, Debug)]
#[must_use]
pub struct Installer {
    provided: Option<PathBuf>,
    cache: Option<PathBuf>,
    search_path: OsString,
    sites: release::Sites,
}

impl Installer {
    /// The Kubernetes version that is installed.
    pub const KUBERNETES_VERSION: &str = KUBERNETES;
    /// The etcd version that is installed.
    pub const ETCD_VERSION: &str = ETCD;

    /// The usual settings. The cache is `windlass` under `XDG_CACHE_HOME`, or under `~/.cache`.
    pub fn from_env() -> Self {
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        Self {
            provided: variable("WINDLASS_K8S_BIN"),
            cache: caches.map(|caches| caches.join("windlass")),
            search_path: env::var_os("PATH").unwrap_or_default(),
            sites: release::Sites::default(),
        }
    }

    /// Uses this cache, and ignores `WINDLASS_K8S_BIN`.
    pub fn cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.provided = None;
        self.cache = Some(dir.into());
        self
    }

    /// Looks for micromamba, mamba, conda and kubectl here, and not on `PATH`.
    pub fn search_path(mut self, path: impl Into<OsString>) -> Self {
        self.search_path = path.into();
        self
    }

    /// Downloads from mirrors of the two release sites. Each URL is the part before `/v1.2.3/`.
    pub fn mirrors(mut self, kubernetes: impl Into<String>, etcd: impl Into<String>) -> Self {
        self.sites = release::Sites {
            kubernetes: kubernetes.into(),
            etcd: etcd.into(),
        };
        self
    }

    /// Returns the binaries, installing them first if need be, with progress on standard error.
    ///
    /// This blocks. Callers in any number of processes install only once.
    ///
    /// # Errors
    ///
    /// If `WINDLASS_K8S_BIN` lacks a binary, or the installation fails. The next call starts afresh.
    pub fn ensure(&self) -> Result<Binaries> {
        if let Some(dir) = &self.provided {
            return Binaries::find(dir, &self.search_path)
                .map_err(|error| Error::Invalid(format!("WINDLASS_K8S_BIN is set, but {error}")));
        }
        let cache = self.cache.as_ref().ok_or_else(|| {
            Error::Invalid(
                "there is no home folder: set XDG_CACHE_HOME or WINDLASS_K8S_BIN".to_owned(),
            )
        })?;
        let prefix = cache.join(format!("kubernetes-{KUBERNETES}-etcd-{ETCD}"));
        // A conda environment can't be renamed into place, so a marker tells a whole set from a part.
        let marker = prefix.join("complete");
        let find = || Binaries::find(&prefix.join("bin"), &self.search_path);
        let cached = || marker.exists().then(find).and_then(Result::ok);
        if let Some(binaries) = cached() {
            return Ok(binaries);
        }
        let lock = lock(cache).while_trying_to(format!("lock {}", cache.display()))?;
        if let Some(binaries) = cached() {
            return Ok(binaries);
        }

        progress(format_args!(
            "installing Kubernetes {KUBERNETES} and etcd {ETCD} in {}",
            prefix.display()
        ));
        if prefix.exists() {
            fs::remove_dir_all(&prefix).while_trying_to(format!("clear {}", prefix.display()))?;
        }
        let tool = conda::TOOLS
            .into_iter()
            .find_map(|tool| which(tool, &self.search_path));
        let installed = match tool {
            Some(tool) => conda::install(&tool, &prefix, &lock),
            None => release::install(&self.sites, &prefix.join("bin")),
        };
        let binaries = installed.and_then(|()| find()).inspect_err(|_| {
            let _ = fs::remove_dir_all(&prefix);
        })?;
        File::create(&marker).while_trying_to(format!("create {}", marker.display()))?;
        progress("installed");
        Ok(binaries)
    }
}

fn lock(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(cache.join("install.lock"))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress("waiting for another installation to finish");
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn which(program: &str, search_path: &OsString) -> Option<PathBuf> {
    env::split_paths(search_path)
        .map(|dir| dir.join(program))
        .find(|path| is_program(path))
}
