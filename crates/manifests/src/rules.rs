//! The CEL rules of a schema.

use std::{cell::OnceCell, sync::Arc, sync::LazyLock};

use cel::{Context, Env, Program};
use serde::Deserialize;

use crate::{Problem, SchemaError, problem::join};

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Rule {
    #[serde(rename = "rule")]
    source: String,
    message: String,
    field_path: Option<String>,
    #[serde(skip)]
    program: OnceCell<Result<Program, String>>,
}

impl Rule {
    pub(crate) fn check(
        &self,
        value: impl FnOnce() -> cel::Value,
        path: &str,
    ) -> Result<Option<Problem>, SchemaError> {
        let compile = || {
            ENVIRONMENT
                .compile(&self.source)
                .map_err(|error| error.to_string())
        };
        let program = self
            .program
            .get_or_init(compile)
            .as_ref()
            .map_err(|why| SchemaError::new(format!("rule {}: {why}", self.source)))?;
        // Such a rule is about updates.
        if program.references().has_variable("oldSelf") {
            return Ok(None);
        }
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.add_variable_from_value("self", value());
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
