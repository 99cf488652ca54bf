//! The CEL rules of a schema.

use std::{cell::OnceCell, collections::HashMap, sync::Arc, sync::LazyLock};

use anyhow::anyhow;
use cel::{Context, Env, Program};
use serde::Deserialize;
use serde_json::Value;

use super::{Problem, join, schema::Schema};

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Rule {
    #[serde(rename = "rule")]
    source: String,
    message: String,
    field_path: Option<String>,
    #[serde(skip)]
    program: OnceCell<Result<Program, String>>,
}

impl Rule {
    pub(super) fn check(
        &self,
        schema: &Schema,
        value: &Value,
        path: &str,
    ) -> anyhow::Result<Option<Problem>> {
        let compile = || {
            ENVIRONMENT
                .compile(&self.source)
                .map_err(|error| error.to_string())
        };
        let program = self
            .program
            .get_or_init(compile)
            .as_ref()
            .map_err(|why| anyhow!("can't compile the rule {}: {why}", self.source))?;
        // Such a rule is about updates.
        if program.references().has_variable("oldSelf") {
            return Ok(None);
        }
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.add_variable_from_value("self", visible(schema, value));
        let message = match program.execute(&context) {
            Ok(cel::Value::Bool(true)) => return Ok(None),
            Ok(_) => self.message.clone(),
            // The server refuses the object then, too. The cause could quote a value.
            Err(_) => format!("can't evaluate the rule {}", self.source),
        };
        let field = match &self.field_path {
            Some(field) => join(path, field.trim_start_matches('.')),
            None => path.into(),
        };
        Ok(Some(Problem::new(field, message)))
    }
}

/// What a rule sees of a value: only declared fields, and none that is null.
fn visible(schema: &Schema, value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => cel::Value::Bool(*truth),
        Value::Number(number) => number.as_i64().map_or(cel::Value::Null, cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            let item = |item| Some(visible(schema.items.as_ref()?, item));
            items.iter().filter_map(item).collect::<Vec<_>>().into()
        }
        Value::Object(fields) => {
            let mut seen = HashMap::new();
            for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                let Some(field) = schema.field(name) else {
                    continue;
                };
                // The only word that CEL reserves and our schemas use.
                let is_reserved = name == "namespace" && schema.properties.contains_key(name);
                let name = if is_reserved { "__namespace__" } else { name };
                seen.insert(name.to_owned(), visible(field, value));
            }
            seen.into()
        }
    }
}
