//! Installation from the projects' own release downloads.

use std::{
    env::consts::{ARCH, OS},
    fmt::Display,
    fs::{self, File, Permissions},
    io::{self, Read as _, Write as _},
    os::unix::fs::PermissionsExt as _,
    path::Path,
    time::{Duration, Instant},
};

use flate2::read::GzDecoder;
use sha2::{Digest as _, Sha256};
use tower::BoxError;
use ureq::{
    Agent,
    tls::{Certificate, RootCerts, TlsConfig},
};

use super::versions::{ETCD, KUBERNETES};
use crate::{
    Error, Result,
    crypto::{self, hex},
    error::Context as _,
};

const PROGRAMS: [&str; 4] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
];

#[derive(Clone, Debug)]
pub(super) struct Sites {
    pub(super) kubernetes: String,
    pub(super) etcd: String,
}

impl Default for Sites {
    fn default() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".to_owned(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".to_owned(),
        }
    }
}

pub(super) fn install(sites: &Sites, bin: &Path) -> Result<()> {
    let arch = match (OS, ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        _ => {
            return Err(Error::Invalid(format!(
                "Kubernetes publishes no server binaries for {OS} on {ARCH}: install micromamba, or set WINDLASS_K8S_BIN"
            )));
        }
    };
    fs::create_dir_all(bin).while_trying_to(format!("create {}", bin.display()))?;
    let agent = agent();

    let site = format!(
        "{}/v{KUBERNETES}/bin/linux/{arch}",
        sites.kubernetes.trim_end_matches('/')
    );
    for program in PROGRAMS {
        fetch(&agent, &site, program, &format!("{program}.sha256"), bin)?;
        fs::set_permissions(bin.join(program), Permissions::from_mode(0o755))
            .while_trying_to(format!("make {program} executable"))?;
    }

    let site = format!("{}/v{ETCD}", sites.etcd.trim_end_matches('/'));
    let archive = format!("etcd-v{ETCD}-linux-{arch}.tar.gz");
    fetch(&agent, &site, &archive, "SHA256SUMS", bin)?;
    unpack_etcd(&bin.join(&archive), &bin.join("etcd")).while_trying_to(format!("unpack {archive}"))
}

fn agent() -> Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots
        .iter()
        .map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::from(roots))
        .unversioned_rustls_crypto_provider(crypto::provider());
    Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_mins(1)))
        .timeout_global(Some(Duration::from_mins(30)))
        .build()
        .into()
}

/// Downloads `file` into `dir`, and checks it against the checksum file `sums` beside it.
fn fetch(agent: &Agent, site: &str, file: &str, sums: &str, dir: &Path) -> Result<()> {
    let published = agent
        .get(format!("{site}/{sums}"))
        .call()
        .and_then(|mut response| response.body_mut().read_to_string())
        .while_trying_to(format!("download {site}/{sums}"))?;
    let expected = checksum_of(file, &published)
        .ok_or_else(|| Error::Invalid(format!("{site}/{sums} has no SHA-256 for {file}")))?;
    let url = format!("{site}/{file}");
    progress(format_args!("downloading {url}"));
    let actual =
        download(agent, &url, &dir.join(file)).while_trying_to(format!("download {url}"))?;
    if actual.eq_ignore_ascii_case(expected) {
        Ok(())
    } else {
        Err(Error::Invalid(format!(
            "{url} has SHA-256 {actual}, but {expected} is published"
        )))
    }
}

/// Kubernetes publishes a bare digest, and etcd the output of `sha256sum`.
fn checksum_of<'a>(file: &str, published: &'a str) -> Option<&'a str> {
    published.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next().filter(|word| word.len() == 64)?;
        words
            .next()
            .is_none_or(|name| name.rsplit(['*', '/']).next() == Some(file))
            .then_some(digest)
    })
}

fn download(agent: &Agent, url: &str, target: &Path) -> Result<String, BoxError> {
    let body = agent.get(url).call()?.into_body();
    let total = body
        .content_length()
        .map(|bytes| format!(" of {}", bytes >> 20))
        .unwrap_or_default();
    let (mut body, mut file) = (body.into_reader(), File::create(target)?);
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    let (mut received, mut reported) = (0, Instant::now());
    loop {
        let count = body.read(&mut buffer)?;
        if count == 0 {
            return Ok(hex(&hasher.finalize()));
        }
        hasher.update(&buffer[..count]);
        file.write_all(&buffer[..count])?;
        received += count;
        if reported.elapsed() > Duration::from_secs(2) {
            progress(format_args!("  {}{total} MiB", received >> 20));
            reported = Instant::now();
        }
    }
}

fn unpack_etcd(archive: &Path, target: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(File::open(archive)?)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with("etcd") {
            io::copy(&mut entry, &mut File::create(target)?)?;
            fs::set_permissions(target, Permissions::from_mode(0o755))?;
            return fs::remove_file(archive);
        }
    }
    Err(io::Error::other("it holds no file named etcd"))
}

/// Not `eprintln!`, which the test harness holds back: a first run would seem to hang.
pub(super) fn progress(message: impl Display) {
    let _ = writeln!(io::stderr(), "windlass-testkit: {message}");
}
