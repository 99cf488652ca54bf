//! A sweep that can't be made says why, and doesn't exit as one that passed or found a bug.
#![cfg(test)]

use std::{fs, process::Command};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

fn refusal(manifest: &str, until: &str, program: &[&str]) -> (Option<i32>, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifest).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_windlass-sweep"))
        .arg("--apply")
        .arg(file.path())
        .args(["--until", until, "--"])
        .args(program)
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"");
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn bad_input_is_refused_before_anything_starts() {
    for (manifest, until, code, text) in [
        (MAP, "configmap", 2, "expected KIND/NAME"),
        ("# nothing", "configmap/a", 1, "has no object"),
        ("a: [", "configmap/a", 1, "line"),
    ] {
        let (exit, errors) = refusal(manifest, until, &["true"]);
        assert_eq!(exit, Some(code), "{errors}");
        assert!(
            errors.contains(text) && !errors.contains("starting"),
            "{errors}"
        );
    }
}

#[test]
fn a_program_that_ends_is_reported_with_its_output() {
    let script = r#"server=$(grep -o 'https://127[0-9.:]*' "$KUBECONFIG")
        printf 'host %s\033[2J\n' "${KUBERNETES_SERVICE_HOST-unset}"
        curl --silent --insecure --noproxy '*' --write-out 'without a token: %{http_code}' "$server/api"
        exit 7"#;
    let (exit, errors) = refusal(MAP, "configmap/a", &["sh", "-c", script]);
    assert_eq!(exit, Some(1), "{errors}");
    let ending = "host unset [2J\nwithout a token: 401\nthe program ended with exit status: 7\n";
    assert!(errors.ends_with(ending), "{errors}");
}
