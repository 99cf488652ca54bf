//! Keeps `Ready` and `Stalled` in step with two other conditions. It needs no cluster.
//!
//! ```sh
//! cargo run -p short-examples --bin conditions
//! ```

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use windlass_conditions::{self as conditions, Status, Update};

fn main() {
    let mut list: Vec<Condition> = Vec::new();
    for update in [
        Update::new("Provisioned", true, "Bound"),
        Update::new("Seeded", false, "JobFailed").message("exit code 3"),
        Update::new("Seeded", false, "JobFailed").message("exit code 3"),
        Update::new("Seeded", true, "JobSucceeded"),
    ] {
        let now = Timestamp::now();
        let mut has_changed = conditions::set(&mut list, update, now);

        let ready = conditions::summarize(&list, &["Provisioned", "Seeded"]);
        let has_failed = ready.fields().status == Status::False;
        has_changed |= conditions::set_stalled(&mut list, has_failed.then_some(&ready), now);
        has_changed |= conditions::set(&mut list, ready, now);

        if has_changed {
            let states: Vec<_> = list
                .iter()
                .map(|c| format!("{}={}", c.type_, c.status))
                .collect();
            println!("write {}", states.join(" "));
        } else {
            println!("nothing to write");
        }
    }
}
