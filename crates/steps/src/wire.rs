//! Sends a [`Request`].

use kube::{
    Client, Resource,
    api::{DeleteParams, DynamicObject, GetParams, Patch, PatchParams, Preconditions},
};
use serde_json::json;
use windlass_health::meta::is_terminating;
use windlass_runtime::{apply_request, create_request, send_unlogged};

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
        kube::core::Request::new(path),
        request.precondition.as_ref(),
    );
    let built = match request.verb {
        Verb::Get => collection.get(name, &GetParams::default()),
        Verb::Apply | Verb::DryRunApply => Ok(apply_request(
            &collection,
            name,
            field_manager,
            &request.body,
        )?),
        Verb::Create | Verb::DryRunCreate => Ok(create_request(&collection, &request.body)?),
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
            collection.delete(name, &params)
        }
    };
    let mut built = match built {
        // A forged reference can have a name that no object has.
        Err(kube::core::request::Error::Validation(_)) if request.verb == Verb::Get => {
            return Ok(None);
        }
        built => built.map_err(kube::Error::BuildRequest)?,
    };
    if request.verb.is_dry_run() {
        let uri = format!("{}&dryRun=All", built.uri()).try_into();
        *built.uri_mut() = uri.map_err(|error| kube::Error::HttpError(http::Error::from(error)))?;
    }
    let answer: DynamicObject = send_unlogged(client, built).await?;
    // A finished deletion answers with a Status, or with the object as it was.
    let exists = !matches!(request.verb, Verb::Delete(_)) || is_terminating(&answer);
    Ok(exists.then_some(answer))
}
