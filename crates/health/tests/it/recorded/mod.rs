//! Objects as Kubernetes 1.34.3 with containerd reported them, trimmed to the fields that matter.
//! Each file holds successive states of one object, one a line.

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use serde::de::DeserializeOwned;

fn read<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let path = format!(
        "{}/tests/it/recorded/{name}.jsonl",
        env!("CARGO_MANIFEST_DIR")
    );
    let text = std::fs::read_to_string(path).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub(crate) fn history(name: &str) -> Vec<Pod> {
    read(name)
}

pub(crate) fn last(name: &str) -> Pod {
    history(name).pop().unwrap()
}

pub(crate) fn ready_pod() -> Pod {
    history("running").remove(1)
}

pub(crate) fn job(name: &str) -> Job {
    read(&format!("{name}-job")).remove(0)
}
