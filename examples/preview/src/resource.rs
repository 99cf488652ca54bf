use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_api::steps::RunStatus;

/// What to run, and on which data.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Preview",
    namespaced,
    status = "RunStatus",
    doc = "A Preview runs one build of an app on its own copy of the data.",
    validation = Rule::new("size(self.metadata.name) <= 63").message("the name must fit in a label"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].message")
)]
pub struct PreviewSpec {
    /// The Pool in this namespace that the volume comes from.
    #[schemars(length(min = 1, max = 253), extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf", "message": "is immutable" }]))]
    pub pool: String,
    /// The app's image. With a new one, the migration runs again before the app is updated.
    #[schemars(length(min = 1, max = 512))]
    pub image: String,
    /// The command that migrates the data in `/data`.
    #[schemars(length(min = 1, max = 64))]
    pub migrate: Vec<String>,
    /// The command that serves it. The default is the image's own.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub serve: Vec<String>,
}
