use std::path::Path;

use k8s_openapi::Resource;
use kube::ResourceExt;
use windlass_manifests::Manifest;

use crate::{error::Error, schema::Crd};

/// The CRDs in a file, in a folder and those within it, or on standard input for `-`.
///
/// It reads YAML and JSON as kubectl does, and skips objects of other kinds.
///
/// # Errors
/// If the input can't be read, has no CRD, has one that is malformed, or has two of one name that differ.
pub fn read(path: &Path) -> Result<Vec<Crd>, Error> {
    let mut crds = Vec::<Crd>::new();
    let files = windlass_manifests::files(path, true);
    for file in files.map_err(|error| Error::Read(path.into(), error))? {
        let manifests = windlass_manifests::read(&file);
        for manifest in manifests.map_err(|error| Error::Read(file.clone(), error))? {
            let Manifest { place, object, .. } = manifest;
            if object["kind"] != <Crd as Resource>::KIND {
                continue;
            }
            let refuse = |why: &str| {
                let why = format!("{place}: {why}").replace(char::is_control, " ");
                Error::Input(file.clone(), why)
            };
            if object["apiVersion"] != <Crd as Resource>::API_VERSION {
                return Err(refuse("only CRDs of apiextensions.k8s.io/v1 can be read"));
            }
            let crd: Crd = serde_json::from_value(object)
                .map_err(|error| refuse(&format!("the CRD is malformed: {error}")))?;
            let name = crd.name_any();
            if name.is_empty() || crd.spec.versions.is_empty() {
                return Err(refuse("a CRD needs metadata.name and spec.versions"));
            }
            match crds.iter().find(|other| other.name_any() == name) {
                None => crds.push(crd),
                Some(other) if other.spec == crd.spec => {}
                Some(_) => return Err(refuse(&format!("{name} is defined twice, differently"))),
            }
        }
    }
    if crds.is_empty() {
        return Err(Error::Input(path.into(), "there is no CRD".into()));
    }
    Ok(crds)
}
