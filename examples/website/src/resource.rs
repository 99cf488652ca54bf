use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_api::steps::RunStatus;

/// What to serve.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Website",
    namespaced,
    status = "RunStatus",
    doc = "A Website serves one page, once its migration has run.",
    validation = Rule::new("size(self.metadata.name) <= 63").message("the name must fit in a label"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message")
)]
pub struct WebsiteSpec {
    /// The content of `/site/index.html`.
    pub page: String,
    /// The image. With a new one, the migration runs again before the server is updated.
    pub image: String,
    /// The command that migrates the database.
    pub migrate: Vec<String>,
    /// The command that serves `/site` on port 8080.
    pub serve: Vec<String>,
}
