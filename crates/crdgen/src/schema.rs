//! Reads the parts of a schema.

pub(crate) use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Crd, CustomResourceDefinitionVersion as Version,
    JSONSchemaProps as Schema,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};

pub(crate) fn root(version: &Version) -> Option<&Schema> {
    version.schema.as_ref()?.open_api_v3_schema.as_ref()
}

pub(crate) fn fields(schema: &Schema) -> impl Iterator<Item = (&String, &Schema)> {
    schema.properties.iter().flatten()
}

pub(crate) fn field<'a>(schema: &'a Schema, name: &str) -> Option<&'a Schema> {
    schema.properties.as_ref()?.get(name)
}

/// The schema of a list's items.
pub(crate) fn items(schema: &Schema) -> Option<&Schema> {
    match schema.items.as_ref()? {
        JSONSchemaPropsOrArray::Schema(items) => Some(items),
        JSONSchemaPropsOrArray::Schemas(_) => None,
    }
}

/// The schema of a map's values.
pub(crate) fn entries(schema: &Schema) -> Option<&Schema> {
    match schema.additional_properties.as_ref()? {
        JSONSchemaPropsOrBool::Schema(values) => Some(values),
        JSONSchemaPropsOrBool::Bool(_) => None,
    }
}

pub(crate) fn requires(schema: &Schema, name: &str) -> bool {
    schema.required.iter().flatten().any(|field| field == name)
}

/// Whether fields that the schema doesn't describe are stored.
pub(crate) fn keeps_unknown(schema: &Schema) -> bool {
    schema.x_kubernetes_preserve_unknown_fields == Some(true)
        || schema.additional_properties == Some(JSONSchemaPropsOrBool::Bool(true))
}

pub(crate) fn type_of(schema: &Schema) -> &str {
    if schema.x_kubernetes_int_or_string == Some(true) {
        return "integer or string";
    }
    let named = schema.type_.as_deref().filter(|name| !name.is_empty());
    named.unwrap_or("any")
}

/// The limits on a size, each with its keyword.
pub(crate) fn sizes(schema: &Schema) -> [[(&'static str, Option<i64>); 2]; 3] {
    [
        [
            ("minLength", schema.min_length),
            ("maxLength", schema.max_length),
        ],
        [
            ("minItems", schema.min_items),
            ("maxItems", schema.max_items),
        ],
        [
            ("minProperties", schema.min_properties),
            ("maxProperties", schema.max_properties),
        ],
    ]
}

/// One end of the range of a number.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub(crate) keyword: &'static str,
    pub(crate) limit: f64,
    pub(crate) is_exclusive: bool,
}

impl std::fmt::Display for Bound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let note = if self.is_exclusive {
            " (exclusive)"
        } else {
            ""
        };
        write!(f, "{}{note}", self.limit)
    }
}

/// The minimum and the maximum.
pub(crate) fn bounds(schema: &Schema) -> [Option<Bound>; 2] {
    [
        ("minimum", schema.minimum, schema.exclusive_minimum),
        ("maximum", schema.maximum, schema.exclusive_maximum),
    ]
    .map(|(keyword, limit, exclusive)| {
        Some(Bound {
            keyword,
            limit: limit?,
            is_exclusive: exclusive == Some(true),
        })
    })
}
