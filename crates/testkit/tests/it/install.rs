use std::{
    collections::BTreeMap,
    fmt::Write as _,
    fs,
    io::{BufRead as _, BufReader, Write as _},
    net::TcpListener,
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use flate2::{Compression, write::GzEncoder};
use sha2::{Digest as _, Sha256};
use tempfile::TempDir;
use windlass_testkit::{Binaries, Installer};

const ARCH: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};
const KUBERNETES: [&str; 4] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
];

/// Both release sites, on loopback. Each program's content is its name.
#[derive(Clone, Default)]
struct Site {
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

fn sha256(data: &[u8]) -> String {
    Sha256::digest(data)
        .iter()
        .fold(String::new(), |mut text, byte| {
            write!(text, "{byte:02x}").unwrap();
            text
        })
}

fn program_path(program: &str) -> String {
    format!(
        "/k8s/v{}/bin/linux/{ARCH}/{program}",
        Installer::KUBERNETES_VERSION
    )
}

fn archive_name() -> String {
    format!("etcd-v{}-linux-{ARCH}", Installer::ETCD_VERSION)
}

fn archive_path() -> String {
    format!(
        "/etcd/v{}/{}.tar.gz",
        Installer::ETCD_VERSION,
        archive_name()
    )
}

impl Site {
    fn put(&self, path: &str, content: impl Into<Vec<u8>>) -> Option<Vec<u8>> {
        self.files
            .lock()
            .unwrap()
            .insert(path.to_owned(), content.into())
    }

    fn serve(cache: &Path) -> (Self, Installer) {
        let site = Self::default();
        for program in KUBERNETES {
            site.put(&program_path(program), program);
            site.put(
                &program_path(&format!("{program}.sha256")),
                sha256(program.as_bytes()),
            );
        }
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for program in ["etcdctl", "etcd"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(program.len() as u64);
            archive
                .append_data(
                    &mut header,
                    format!("{}/{program}", archive_name()),
                    program.as_bytes(),
                )
                .unwrap();
        }
        let archive = archive.into_inner().unwrap().finish().unwrap();
        let sums = format!(
            "{}  other.zip\n{}  {}.tar.gz\n",
            sha256(b""),
            sha256(&archive),
            archive_name()
        );
        site.put(
            &format!("/etcd/v{}/SHA256SUMS", Installer::ETCD_VERSION),
            sums,
        );
        site.put(&archive_path(), archive);

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let server = site.clone();
        thread::spawn(move || {
            listener
                .incoming()
                .take(100)
                .for_each(|stream| server.answer(stream.unwrap()));
        });
        let installer = Installer::from_env()
            .cache_dir(cache)
            .search_path("/nonexistent");
        (
            site,
            installer.mirrors(format!("{base}/k8s"), format!("{base}/etcd")),
        )
    }

    /// Redirects first, as the real sites do.
    fn answer(&self, mut stream: std::net::TcpStream) {
        let head: Vec<_> = BufReader::new(&stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head[0].split(' ').nth(1).unwrap();
        let (status, body) = match path.strip_prefix("/cdn") {
            None => (format!("302 Found\r\nlocation: /cdn{path}"), Vec::new()),
            Some(path) => {
                self.requests.lock().unwrap().push(path.to_owned());
                let file = self.files.lock().unwrap().get(path).cloned();
                file.map_or(("404 Not Found".to_owned(), Vec::new()), |file| {
                    ("200 OK".to_owned(), file)
                })
            }
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        // In one write: a client may hang up as soon as it has read a redirect's location.
        stream
            .write_all(&[head.into_bytes(), body].concat())
            .unwrap();
    }
}

#[test]
fn simultaneous_callers_download_each_file_once() {
    let cache = TempDir::new().unwrap();
    let (site, installer) = Site::serve(cache.path());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| installer.ensure().unwrap());
        }
    });
    let binaries = installer.ensure().unwrap();
    for program in KUBERNETES.into_iter().chain(["etcd"]) {
        assert_eq!(
            fs::read_to_string(binaries.dir().join(program)).unwrap(),
            program
        );
    }
    assert_eq!(binaries.kubectl().unwrap(), binaries.dir().join("kubectl"));
    assert_eq!(
        site.requests.lock().unwrap().len(),
        site.files.lock().unwrap().len()
    );
}

#[test]
fn a_wrong_checksum_installs_nothing_and_the_next_try_starts_afresh() {
    for path in [program_path("kube-scheduler"), archive_path()] {
        let cache = TempDir::new().unwrap();
        let (site, installer) = Site::serve(cache.path());
        let genuine = site.put(&path, "altered").unwrap();
        let error = installer.ensure().unwrap_err().to_string();
        assert!(
            error.contains(&path) && error.contains(&sha256(&genuine)),
            "{error}"
        );
        assert!(
            fs::read_dir(cache.path())
                .unwrap()
                .all(|entry| entry.unwrap().file_name() == "install.lock")
        );
        site.put(&path, genuine);
        installer.ensure().unwrap();
    }
}

#[test]
fn a_missing_download_is_named() {
    let cache = TempDir::new().unwrap();
    let (site, installer) = Site::serve(cache.path());
    site.files.lock().unwrap().remove(&program_path("kubectl"));
    let error = format!("{:?}", installer.ensure().unwrap_err());
    assert!(
        error.contains(&program_path("kubectl")) && error.contains("404"),
        "{error}"
    );
}

#[test]
fn conda_is_preferred_and_is_given_pinned_versions() {
    let script = r#"#!/bin/sh
arguments="$*"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && cd "$2/bin"
for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do echo "$arguments" >$name; chmod +x $name; done"#;
    for tool in ["micromamba", "mamba", "conda"] {
        let (cache, tools) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        // Written by a child: a file that this process has open for writing can't be run by another thread.
        let mut write = Command::new("sh");
        write.args([
            "-c",
            r#"printf %s "$1" >"$0" && chmod +x "$0" && cp "$0" kubectl"#,
            tool,
            script,
        ]);
        assert!(write.current_dir(tools.path()).status().unwrap().success());

        let (site, installer) = Site::serve(cache.path());
        let binaries = installer.search_path(tools.path()).ensure().unwrap();
        let arguments = fs::read_to_string(binaries.dir().join("etcd")).unwrap();
        for wanted in [
            "conda-forge",
            "kubernetes-server=1.34.3",
            "kubernetes-client=1.34.3",
            "etcd=3.4.16",
        ] {
            assert!(arguments.contains(wanted), "{arguments}");
        }
        assert_eq!(binaries.kubectl().unwrap(), tools.path().join("kubectl"));
        assert!(site.requests.lock().unwrap().is_empty());
    }
}

#[test]
fn the_variable_comes_before_the_cache() {
    const EXPECTED: &str = "EXPECTED_BIN";
    if let Ok(dir) = std::env::var(EXPECTED) {
        let error = Installer::from_env().ensure().unwrap_err().to_string();
        assert!(
            error.contains("WINDLASS_K8S_BIN") && error.contains(&dir),
            "{error}"
        );
        return;
    }
    let empty = TempDir::new().unwrap();
    assert!(
        Binaries::in_dir(empty.path())
            .unwrap_err()
            .to_string()
            .contains("etcd, kube-apiserver")
    );
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "install::the_variable_comes_before_the_cache"])
        .envs([("WINDLASS_K8S_BIN", empty.path()), (EXPECTED, empty.path())])
        .output();
    let report = String::from_utf8(child.unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}
