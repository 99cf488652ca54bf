//! Sends a [`Request`]. kube's `Api` can't refuse unknown fields in a creation.

use kube::{
    Client, Resource,
    api::{DeleteParams, DynamicObject, GetParams, Patch, PatchParams, Preconditions},
};
use serde_json::json;
use windlass_runtime::apply_request;

use crate::action::{Request, Verb};

/// Returns the object as it is afterwards, unless it is deleted.
pub(crate) async fn send(
    client: &Client,
    request: &Request,
    field_manager: &str,
) -> kube::Result<Option<DynamicObject>> {
    let (target, name) = (&request.target, &request.target.key.name);
    let path = DynamicObject::url_path(&target.served.resource, target.key.namespace.as_deref());
    let (collection, version) = (
        kube::core::Request::new(&path),
        request.precondition.as_ref(),
    );
    let built = match request.verb {
        Verb::Get => collection.get(name, &GetParams::default()),
        Verb::Apply | Verb::DryRunApply => {
            let mut apply = apply_request(&collection, name, field_manager, &request.body)?;
            if request.verb.is_dry_run() {
                let uri = format!("{}&dryRun=All", apply.uri()).parse();
                *apply.uri_mut() =
                    uri.map_err(|error| kube::Error::HttpError(http::Error::from(error)))?;
            }
            Ok(apply)
        }
        Verb::Create | Verb::DryRunCreate => {
            let dry_run = if request.verb == Verb::Create {
                ""
            } else {
                "&dryRun=All"
            };
            http::Request::post(format!("{path}?fieldValidation=Strict{dry_run}"))
                .header(http::header::CONTENT_TYPE, "application/json")
                .body(request.body.to_string().into_bytes())
                .map_err(kube::core::request::Error::BuildRequest)
        }
        Verb::Patch => {
            let mut body = request.body.clone();
            body["metadata"]["resourceVersion"] = json!(version.map(|own| &own.resource_version));
            collection.patch(name, &PatchParams::default(), &Patch::Merge(body))
        }
        Verb::Delete(propagation) => {
            let params = DeleteParams {
                propagation_policy: Some(propagation.into()),
                preconditions: version.map(|own| Preconditions {
                    uid: own.uid.clone(),
                    resource_version: own.resource_version.clone(),
                }),
                ..DeleteParams::default()
            };
            let built = collection
                .delete(name, &params)
                .map_err(kube::Error::BuildRequest)?;
            let answer = client.request_status::<DynamicObject>(built).await?;
            return Ok(answer
                .left()
                .filter(|lingering| lingering.metadata.deletion_timestamp.is_some()));
        }
    };
    match built {
        // A forged reference can have a name that no object has.
        Err(kube::core::request::Error::Validation(_)) if request.verb == Verb::Get => Ok(None),
        built => client
            .request(built.map_err(kube::Error::BuildRequest)?)
            .await
            .map(Some),
    }
}
