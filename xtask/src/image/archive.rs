//! An OCI image layout, with the `manifest.json` that older Docker needs. It holds no time, so the
//! same binary gives the same bytes.

use std::{
    fmt::Write as _,
    io::{self, Write},
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) const TAG: &str = "windlass:dev";

/// Numeric, so that the kubelet can tell that it isn't root.
const USER: &str = "65532:65532";

struct Blob {
    kind: &'static str,
    hash: String,
    bytes: Vec<u8>,
}

impl Blob {
    fn new(kind: &'static str, bytes: Vec<u8>) -> Self {
        let mut hash = String::new();
        for byte in Sha256::digest(&bytes) {
            let _ = write!(hash, "{byte:02x}");
        }
        Self { kind, hash, bytes }
    }

    fn path(&self) -> String {
        format!("blobs/sha256/{}", self.hash)
    }

    fn descriptor(&self) -> Value {
        json!({
            "mediaType": format!("application/vnd.oci.image.{}", self.kind),
            "digest": format!("sha256:{}", self.hash),
            "size": self.bytes.len(),
        })
    }
}

pub(super) fn write(out: impl Write, binary: &[u8], architecture: &str) -> io::Result<()> {
    let mut files = tar::Builder::new(Vec::new());
    add(&mut files, "windlass", 0o755, binary)?;
    add(
        &mut files,
        "LICENSE",
        0o644,
        include_bytes!("../../../LICENSE"),
    )?;
    let layer = Blob::new("layer.v1.tar", files.into_inner()?);

    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {
            "User": USER,
            "Entrypoint": ["/windlass"],
            "Cmd": ["run"],
            "Env": ["PATH=/"],
            "Labels": {
                "org.opencontainers.image.title": "windlass",
                "org.opencontainers.image.version": env!("CARGO_PKG_VERSION"),
            },
        },
        "rootfs": { "type": "layers", "diff_ids": [layer.descriptor()["digest"]] },
    });
    let config = Blob::new("config.v1+json", config.to_string().into());
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": config.descriptor(),
        "layers": [layer.descriptor()],
    });
    let manifest = Blob::new("manifest.v1+json", manifest.to_string().into());
    let mut entry = manifest.descriptor();
    entry["annotations"] = json!({
        // The long form of the tag, which is what a kubelet asks its runtime for.
        "io.containerd.image.name": format!("docker.io/library/{TAG}"),
        "org.opencontainers.image.ref.name": TAG,
    });

    let mut archive = tar::Builder::new(out);
    let docker = json!([{ "Config": config.path(), "RepoTags": [TAG], "Layers": [layer.path()] }]);
    for (path, content) in [
        ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
        (
            "index.json",
            json!({ "schemaVersion": 2, "manifests": [entry] }),
        ),
        ("manifest.json", docker),
    ] {
        add(&mut archive, path, 0o644, content.to_string().as_bytes())?;
    }
    for blob in [manifest, config, layer] {
        add(&mut archive, &blob.path(), 0o644, &blob.bytes)?;
    }
    archive.finish()
}

fn add(tar: &mut tar::Builder<impl Write>, path: &str, mode: u32, bytes: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(bytes.len() as u64);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    tar.append_data(&mut header, path, bytes)
}
