//! Says whether an object of any kind is ready, and why not. It exits with 1 unless it is.
//!
//! ```sh
//! kubectl get deployment web -o json | cargo run -p short-examples --bin readiness
//! ```

use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use windlass_health::{Options, readiness};

fn main() -> anyhow::Result<ExitCode> {
    let object: DynamicObject = serde_json::from_reader(std::io::stdin().lock())?;
    let answer = readiness(&object, &Options::strict(Timestamp::now()))?;
    println!("{:?}: {}", answer.status, answer.reason);
    Ok(u8::from(!answer.is_current()).into())
}
