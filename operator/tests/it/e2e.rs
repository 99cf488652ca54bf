//! Tests on real containers, driven through kubectl. `cargo xtask e2e` runs them, one at a time.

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

/// The cluster, with the CRDs installed and an operator running, and a namespace to work in.
struct Site {
    kubeconfig: OsString,
    namespace: String,
    namespaces: Vec<String>,
    operator: Option<Child>,
}

impl Site {
    fn new(name: &str) -> Result<Self> {
        let kubeconfig = env::var_os("WINDLASS_E2E_KUBECONFIG")
            .context("run this test with `cargo xtask e2e`")?;
        let mut site = Self {
            kubeconfig,
            namespace: "default".into(),
            namespaces: Vec::new(),
            operator: None,
        };
        site.apply(&String::from_utf8(
            site.windlass().arg("crds").output()?.stdout,
        )?)?;
        site.kubectl("wait --for=condition=Established crd --all")?;
        site.namespace = site.add_namespace(name)?;
        site.restart_operator()?;
        Ok(site)
    }

    /// The binary, pointed at the cluster.
    fn windlass(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Kills the operator, if it runs, and starts another.
    fn restart_operator(&mut self) -> Result<()> {
        self.kill_operator();
        self.operator = Some(self.windlass().arg("run").spawn()?);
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

    fn kubectl_with(&self, args: &str, input: &str) -> Result<String> {
        let mut child = Command::new("kubectl")
            .env("KUBECONFIG", &self.kubeconfig)
            .args(["-n", &self.namespace])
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
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}
