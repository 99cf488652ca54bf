//! `windlass validate`, against the judges that it stands in for: the API server and kubectl.

mod cases;
pub(crate) mod objects;
mod outside;
mod reading;
mod report;

use std::{
    collections::BTreeMap,
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Client, core::Request};
use serde_json::{Value, json};
use windlass_runtime::ErrorExt;
use windlass_testkit::lab::with;

use crate::{
    idle_cluster,
    site::{STEPS, object},
};

fn validate(args: &[&str], input: &[u8]) -> Result<(i32, String)> {
    offline("validate", args, input)
}

/// The exit code of a command, and all that it printed. It has no kubeconfig.
pub(crate) fn offline(name: &str, args: &[&str], input: &[u8]) -> Result<(i32, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    command
        .env_clear()
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .arg(name)
        .args(args);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    child.stdin.take().unwrap().write_all(input)?;
    let output = child.wait_with_output()?;
    Ok((
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

/// What the server has against creating it, with kubectl's strictness.
async fn refusal(client: &Client, object: &Value) -> Result<Option<String>> {
    let (version, kind) = (
        object["apiVersion"].as_str().unwrap(),
        object["kind"].as_str().unwrap(),
    );
    let scope = if kind.starts_with("Node") {
        ""
    } else {
        "namespaces/default/"
    };
    let path = format!("/apis/{version}/{scope}{}s", kind.to_lowercase());
    let mut request =
        Request::new(&path).create(&kube::api::PostParams::default(), object.to_string().into())?;
    *request.uri_mut() = format!("{path}?dryRun=All&fieldValidation=Strict").parse()?;
    match client.request_text(request).await {
        Ok(_) => Ok(None),
        Err(error) if matches!(error.code(), Some(400 | 422)) => Ok(Some(error.describe())),
        Err(error) => Err(anyhow::Error::new(error).context(object.to_string())),
    }
}

/// The fields that `validate` names in each object, once it agrees with the server on all of them.
async fn agreed_fields(objects: &[Value]) -> Result<Vec<Vec<String>>> {
    let client = idle_cluster::get().await.client();
    let text: String = objects
        .iter()
        .flat_map(|object| [object.to_string(), "\n".into()])
        .collect();
    let (_, output) = validate(&["-o", "json", "-"], text.as_bytes())?;
    ensure!(
        output.starts_with('{') && !output.contains("can't evaluate"),
        "{output}"
    );
    let report: Value = serde_json::from_str(&output)?;
    assert_eq!(report["skipped"], 0);
    let mut problems = BTreeMap::<_, Vec<_>>::new();
    // Those without a field are the operator's, which the server knows nothing of.
    let all = report["problems"].as_array().unwrap().iter();
    for problem in all.filter(|problem| problem["field"].is_string()) {
        problems
            .entry(problem["document"].as_u64().unwrap())
            .or_default()
            .push(problem);
    }

    let refusals: Vec<_> = stream::iter(objects)
        .map(|object| refusal(&client, object))
        .buffered(4)
        .try_collect()
        .await?;
    let (mut fields, mut disagreements) = (Vec::new(), Vec::new());
    for ((number, object), refusal) in (1..).zip(objects).zip(refusals) {
        let own = problems.remove(&number).unwrap_or_default();
        if own.is_empty() != refusal.is_none() {
            disagreements.push(format!(
                "{:.1500}\n  server: {refusal:?}\n  validate: {}",
                object.to_string(),
                json!(own)
            ));
        }
        fields.push(
            own.iter()
                .map(|problem| problem["field"].as_str().unwrap().to_owned())
                .collect(),
        );
    }
    ensure!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    Ok(fields)
}

#[tokio::test]
async fn it_agrees_with_the_server_on_each_rule_and_names_the_field() -> Result<()> {
    let (objects, expected): (Vec<_>, Vec<_>) = cases::all().into_iter().unzip();
    let mut wrong = Vec::new();
    for ((object, expected), found) in objects
        .iter()
        .zip(expected)
        .zip(agreed_fields(&objects).await?)
    {
        if found.join(" ") != expected {
            wrong.push(format!(
                "expected {expected:?}, found {found:?}: {:.600}",
                object.to_string()
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    println!("{} cases", objects.len());
    Ok(())
}

#[tokio::test]
async fn it_agrees_with_the_server_whichever_field_is_damaged() -> Result<()> {
    let whole = objects::full();
    assert!(agreed_fields(&whole).await?.iter().all(Vec::is_empty));
    let damaged: Vec<_> = whole.iter().flat_map(objects::damaged).collect();
    let valid = agreed_fields(&damaged)
        .await?
        .iter()
        .filter(|fields| fields.is_empty())
        .count();
    println!("{valid} of {} are valid", damaged.len());
    assert!(valid > 200 && damaged.len() - valid > 200);
    Ok(())
}

#[test]
fn it_refuses_what_the_operator_would() -> Result<()> {
    let step = |name: &str, kind: &str, object: &str| {
        let version = if kind == "Tasklet" {
            "cluster.paralus.dev/v2"
        } else {
            "v1"
        };
        json!({ "name": name, "object": { "apiVersion": version, "kind": kind, "metadata": { "name": object } } })
    };
    let map = |field: &str, value: Value| with(step("a", "ConfigMap", "m"), field, value);
    for (steps, expected) in [
        (json!([map("wait", json!(true))]), "2 valid"),
        (
            json!([map("object.data.k", json!("x".repeat(2 << 20)))]),
            "size limit",
        ),
        (
            json!([step("a", "ConfigMap", "m"), step("b", "ConfigMap", "m")]),
            "the same object",
        ),
        (
            json!([map("ignoreFields", json!(["data[*]"]))]),
            "isn't a path",
        ),
        (
            json!([map("readyWhen.expression", json!("data.k =="))]),
            "readyWhen.expression",
        ),
        (json!([step("a", "Tasklet", "t")]), "its own resource"),
    ] {
        let spec = json!({ "install": steps });
        let task = object(STEPS, "Task", "t", json!({ "tasklet": { "spec": spec } }));
        let (code, output) = validate(
            &["-"],
            format!("{task}{}", object(STEPS, "Tasklet", "t", spec)).as_bytes(),
        )?;
        let count = if code == 0 { 1 } else { 2 };
        assert_eq!(output.matches(expected).count(), count, "{output:.600}");
    }
    Ok(())
}
