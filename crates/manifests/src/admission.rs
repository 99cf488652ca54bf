//! What the server does with an object that is created, apart from rights.

use std::collections::{BTreeMap, btree_map::Entry};

use serde_json::Value;

use crate::{Kind, Problem, SchemaError, schema::Schema, structure};

/// Validates objects against the CRDs of [`windlass_api::bundle`]. The [crate](crate) has an example.
#[derive(Default)]
pub struct Admission {
    schemas: BTreeMap<Kind, Schema>,
}

/// What the server would answer.
#[derive(Debug)]
pub enum Review {
    /// It would create the object.
    Accepted,
    /// It would refuse it, for these reasons.
    Refused(Vec<Problem>),
    /// It is of another API group.
    Foreign,
}

impl Admission {
    /// Leaves the object as the server would store it: with defaults, and without a status.
    ///
    /// # Errors
    /// If the CRD's schema can't be used.
    pub fn review(&mut self, object: &mut Value) -> Result<Review, SchemaError> {
        let kind = match kind_of(object) {
            Ok(Some(kind)) => kind,
            Ok(None) => return Ok(Review::Foreign),
            Err(problem) => return Ok(Review::Refused(vec![problem])),
        };
        let schema = match self.schemas.entry(kind) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Schema::of(kind)?),
        };
        if let (false, Some(Value::Object(metadata))) =
            (kind.is_namespaced(), object.get_mut("metadata"))
        {
            metadata.remove("namespace");
        }

        let mut problems = Vec::new();
        structure::complete(schema, object, "", &mut problems);
        // Of a status, the server reads only the field names before it drops it.
        object.as_object_mut().map(|fields| fields.remove("status"));
        structure::check(schema, object, "", &mut problems)?;
        Ok(if problems.is_empty() {
            Review::Accepted
        } else {
            Review::Refused(problems)
        })
    }
}

fn kind_of(object: &Value) -> Result<Option<Kind>, Problem> {
    if !object.is_object() {
        return Err(Problem::new(
            "",
            "must be an object with an apiVersion and a kind",
        ));
    }
    let text = |field| {
        let text = object[field].as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| Problem::new(field, "is required, as a string"))
    };
    let (api_version, name) = (text("apiVersion")?, text("kind")?);
    let group = api_version.split('/').next().unwrap_or_default();
    let siblings: Vec<_> = Kind::ALL
        .into_iter()
        .map(|kind| (kind, kind.resource()))
        .filter(|(_, resource)| resource.group.eq_ignore_ascii_case(group))
        .collect();
    match siblings.iter().find(|(_, resource)| resource.kind == name) {
        Some((kind, resource)) if resource.api_version == api_version => Ok(Some(*kind)),
        Some((_, resource)) => Err(Problem::new(
            "apiVersion",
            format!("must be {}", resource.api_version),
        )),
        None if siblings.is_empty() => Ok(None),
        None => {
            let kinds: Vec<_> = siblings
                .iter()
                .map(|(_, resource)| &*resource.kind)
                .collect();
            Err(Problem::new(
                "kind",
                format!("must be one of {}", kinds.join(", ")),
            ))
        }
    }
}
