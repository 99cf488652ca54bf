//! Tests on real containers, driven through kubectl. `cargo xtask e2e` runs them, one at a time.

mod install;
mod outside;
mod pools;
mod rollouts;
mod steps;

use std::{
    env,
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

/// The cluster, with Windlass installed and an operator running, and a namespace to work in.
struct Site {
    kubeconfig: OsString,
    /// kubectl's cache. The one in the home folder would list the kinds of an earlier test.
    cache: TempDir,
    namespace: String,
    namespaces: Vec<String>,
    operator: Option<Child>,
    /// The kubeconfig of the operator's service account.
    account: NamedTempFile,
}

impl Site {
    /// With an operator outside the cluster, which a test can kill. It has the installed rights.
    fn new(name: &str) -> Result<Self> {
        let mut site = Self::with(name, |manifests| {
            manifests.replace("  replicas: 2\n", "  replicas: 0\n")
        })?;
        let mut config: Value = site
            .kubectl("config view --minify --flatten -o json")?
            .parse()?;
        let token = site.kubectl("-n windlass-system create token windlass")?;
        config["users"][0]["user"] = json!({ "token": token });
        serde_json::to_writer(&site.account, &config)?;
        site.restart_operator()?;
        Ok(site)
    }

    /// With the operator's image running in the cluster.
    fn installed(name: &str) -> Result<Self> {
        Self::with(name, |manifests| manifests)
    }

    fn with(name: &str, edit: fn(String) -> String) -> Result<Self> {
        let setting = |name| env::var_os(name).context("run this test with `cargo xtask e2e`");
        let mut site = Self {
            kubeconfig: setting("WINDLASS_E2E_KUBECONFIG")?,
            cache: TempDir::new()?,
            namespace: "default".into(),
            namespaces: Vec::new(),
            operator: None,
            account: NamedTempFile::new()?,
        };
        let image = setting("WINDLASS_E2E_IMAGE")?;
        let manifests = crate::install::manifests(&["--image", &image.to_string_lossy()])?;
        site.kubectl_with("-n windlass-system apply -f -", &edit(manifests))?;
        site.kubectl("wait --for=condition=Established crd --all")?;
        site.namespace = site.add_namespace(name)?;
        Ok(site)
    }

    /// Kills the operator, if it runs, and starts another.
    fn restart_operator(&mut self) -> Result<()> {
        self.kill_operator();
        let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
        command.env("KUBECONFIG", self.account.path());
        self.operator = Some(command.args(["run", "--metrics-addr=0"]).spawn()?);
        Ok(())
    }

    fn kill_operator(&mut self) {
        if let Some(mut operator) = self.operator.take() {
            let _ = operator.kill();
            let _ = operator.wait();
        }
    }

    /// Creates a namespace that is deleted with the site, and returns its name.
    fn add_namespace(&mut self, prefix: &str) -> Result<String> {
        let manifest = format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{generateName: e2e-{prefix}-}}}}"
        );
        let name = self.kubectl_with(
            "create -o jsonpath={.metadata.name} -f -",
            &format!("---\n{manifest}"),
        )?;
        self.namespaces.push(name.clone());
        self.kubectl(&format!(
            "-n {name} wait --for=create serviceaccount/default"
        ))?;
        Ok(name)
    }

    /// Runs kubectl in the site's namespace, from the root of the checkout. Arguments are split at spaces.
    fn kubectl(&self, args: &str) -> Result<String> {
        self.kubectl_with(args, "")
    }

    fn apply(&self, yaml: &str) -> Result<String> {
        self.kubectl_with("apply -f -", yaml)
    }

    /// `kubectl wait` with a generous limit. A failure shows the state of the namespace.
    fn wait(&self, args: &str) -> Result<String> {
        self.kubectl(&format!("wait --timeout=180s {args}"))
            .with_context(|| {
                self.kubectl("get windlass,pvc,jobs,pods,events -o wide")
                    .unwrap_or_default()
            })
    }

    fn kubectl_command(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.cache.path())
            .args(["-n", &self.namespace]);
        kubectl
    }

    fn kubectl_with(&self, args: &str, input: &str) -> Result<String> {
        let mut child = self
            .kubectl_command()
            .args(args.split_whitespace())
            .current_dir(root())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("can't start kubectl")?;
        child.stdin.take().unwrap().write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(
            output.status.success(),
            "kubectl {args}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }
}

impl Drop for Site {
    /// The namespaces go first: their objects have finalizers that the operator removes.
    fn drop(&mut self) {
        let _ = self.kubectl(&format!(
            "delete namespace --timeout=120s {}",
            self.namespaces.join(" ")
        ));
        self.kill_operator();
        let _ = self.kubectl(
            "-n windlass-system delete deployment windlass --cascade=foreground --timeout=120s",
        );
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}
