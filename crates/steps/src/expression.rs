//! A CEL expression over an object. No I/O.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::{Value, json};
use windlass_api::steps::MAX_EXPRESSION_LENGTH;
use windlass_conditions::shorten;

use crate::meter::{self, MAX_COST, Mentions, Meter};

/// The most text that the different expressions of one owner may have together.
const MAX_TOTAL_LENGTH: usize = 64 * 1024;

/// The parser and the evaluator recurse with large frames, which a worker's stack may not hold.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    // It takes memory only as far as it is used.
    let thread = std::thread::Builder::new().stack_size(256 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).ok()?.join().ok())
}

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // It declares nothing that the standard library has.
    let _ = environment.add_extension(cel::extensions::strings);
    environment.into()
});

pub(crate) struct Expression {
    source: String,
    tree: IdedExpr,
    mentions: Mentions,
}

/// What an expression says about an object.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Truth {
    True,
    False,
    /// With the name of a field that the object lacks.
    Missing(String),
    /// With the cause, which may quote the object.
    Error(String),
    TooCostly,
}

/// The expressions that are parsed already, since parsing is slow.
#[derive(Default)]
pub(crate) struct Expressions {
    parsed: HashMap<String, Result<Arc<Expression>, String>>,
    length: usize,
}

impl Expressions {
    pub(crate) fn parse(&mut self, source: &str) -> Result<Arc<Expression>, String> {
        if !self.parsed.contains_key(source) {
            if self.length + source.len() > MAX_TOTAL_LENGTH {
                let limit = MAX_TOTAL_LENGTH >> 10;
                return Err(format!(
                    "all expressions together pass the limit of {limit} KiB"
                ));
            }
            self.length += source.len();
            self.parsed
                .insert(source.into(), Expression::parse(source).map(Arc::new));
        }
        self.parsed[source].clone()
    }
}

impl Expression {
    fn parse(source: &str) -> Result<Self, String> {
        if source.chars().count() > MAX_EXPRESSION_LENGTH {
            return Err(format!(
                "it has more than {MAX_EXPRESSION_LENGTH} characters"
            ));
        }
        let parsed = on_large_stack(|| metered_tree(source));
        let (tree, mentions) = parsed.ok_or("it can't be parsed")??;
        mentions
            .variables
            .iter()
            .try_for_each(|name| check_variable(name))?;
        let expression = Self {
            source: source.split_whitespace().collect::<Vec<_>>().join(" "),
            tree,
            mentions,
        };
        // What goes wrong before any field is read would go wrong for every object.
        match expression.evaluate(&json!({})).0 {
            Truth::Error(why) => Err(why),
            Truth::TooCostly => Err("it is too costly".into()),
            _ => Ok(expression),
        }
    }

    /// Also returns what it cost.
    pub(crate) fn evaluate(&self, object: &Value) -> (Truth, u64) {
        let failed = || (Truth::Error("the evaluator has failed".into()), MAX_COST);
        on_large_stack(|| self.run(object)).unwrap_or_else(failed)
    }

    fn run(&self, object: &Value) -> (Truth, u64) {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        let meter = Meter::install(&mut context);
        let fields = object.as_object().into_iter().flatten();
        let variables = fields.map(|(name, value)| (name.as_str(), value));
        let mut cost = 0;
        for (name, value) in variables.chain([("self", object)]) {
            if self.mentions.variables.iter().any(|used| used == name) {
                context.add_variable_from_value(name, to_cel(value, &mut cost));
            }
        }
        let truth = match context.resolve(&self.tree) {
            _ if meter.cost() > MAX_COST => Truth::TooCostly,
            Ok(cel::Value::Bool(true)) => Truth::True,
            Ok(cel::Value::Bool(false)) => Truth::False,
            Ok(other) => Truth::Error(format!("it gives a {}, not true or false", other.type_of())),
            Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name)) => {
                Truth::Missing(name.to_string())
            }
            Err(ExecutionError::IndexOutOfBounds(_)) => Truth::Missing("a list's item".into()),
            Err(error) => Truth::Error(shorten(&error.to_string(), 200).into()),
        };
        (truth, cost + meter.cost())
    }

    /// Whether it has this text as a literal, such as the type of a condition.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.mentions.texts.iter().any(|own| own == text)
    }
}

impl std::fmt::Display for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&shorten(&self.source, 120))
    }
}

fn metered_tree(source: &str) -> Result<(IdedExpr, Mentions), String> {
    let mut tree = ENVIRONMENT.parser().parse(source).map_err(|errors| {
        let describe = |error: &cel::ParseError| {
            format!("column {}: {}", error.pos.1, shorten(&error.msg, 120))
        };
        errors.errors.first().map(describe).unwrap_or_default()
    })?;
    let mentions = meter::instrument(&mut tree)?;
    Ok((tree, mentions))
}

/// Any field of the object is a variable, so only a likely mistake can be refused.
fn check_variable(name: &str) -> Result<(), String> {
    let is_near = |field: &&str| strsim::osa_distance(name, field) == 1;
    let meant = ["metadata", "spec", "status"].into_iter().find(is_near);
    match meant.or((name == "object").then_some("self")) {
        Some(meant) => Err(format!(
            "there is no variable {name}; did you mean {meant}?"
        )),
        None => Ok(()),
    }
}

/// Whole numbers are CEL's `int`, as in Kubernetes, and a null field is a missing one.
fn to_cel(value: &Value, count: &mut u64) -> cel::Value {
    *count += 1;
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            (number.as_i64()).map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(
            items.iter().map(|item| to_cel(item, count)).collect(),
        )),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            let fields = fields.map(|(name, value)| (name.clone(), to_cel(value, count)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object() -> Value {
        let conditions = json!([{ "type": "Synced" }, { "type": "Ready", "status": "True" }]);
        let status = json!({ "replicas": 2, "phase": "Up", "conditions": conditions });
        json!({ "kind": "Widget", "spec": { "many": vec![0; 2000] }, "status": status })
    }

    #[test]
    fn fields_are_variables_and_a_missing_one_is_no_answer() {
        let missing = |name: &str| Truth::Missing(name.into());
        for (source, expected) in [
            (
                "status.replicas + 1 >= 3 && self.kind == 'Widget'",
                Truth::True,
            ),
            (
                "status.conditions.exists(c, c.status == 'True')",
                Truth::True,
            ),
            (
                "status.conditions.filter(c, c.type == 'Ready').all(c, c.status == 'True')",
                Truth::True,
            ),
            (
                "status.phase.lowerAscii() in ['up'] && status.phase.matches('^U\\\\w$')",
                Truth::True,
            ),
            (
                "status.?error.orValue('') == '' && type(status.phase) == string",
                Truth::True,
            ),
            ("spec.many.map(n, n + 1).all(n, n == 1)", Truth::True),
            ("has(status.error)", Truth::False),
            ("status.error == ''", missing("error")),
            ("data.key == ''", missing("data")),
            ("status.conditions[2].type == ''", missing("a list's item")),
        ] {
            let (truth, _) = Expression::parse(source).unwrap().evaluate(&object());
            assert_eq!(truth, expected, "{source}");
        }
    }

    #[test]
    fn a_bad_expression_is_refused_without_an_object() {
        let chain = |link: &str| format!("a{} == 1", link.repeat(2000 / link.len()));
        for (source, expected) in [
            ("status.phase ==".into(), "column 16"),
            ("1 + 1".into(), "not true or false"),
            ("status.phase.isUp()".into(), "no function isUp"),
            ("staus.ready".into(), "did you mean status?"),
            ("has(object.status)".into(), "did you mean self?"),
            ("'a'.matches('(')".into(), "pattern is invalid"),
            (
                format!("{}1{}", "(".repeat(1000), ")".repeat(1000)),
                "ecursion",
            ),
            (chain("+1"), ""),
            (chain("[0]"), ""),
            (chain(".b()"), ""),
            ("a".repeat(3000), "more than 2048 characters"),
        ] {
            let error = Expression::parse(&source).err().unwrap();
            assert!(error.contains(expected), "{source}: {error}");
        }
    }

    #[test]
    fn the_deepest_expression_fits_in_half_of_a_workers_stack() {
        let nested = |depth| format!("{}true{}", "[1].all(a, ".repeat(depth), ")".repeat(depth));
        let chained = |depth| format!("[1]{} == [1]", ".map(a, a)".repeat(depth));
        let deepest = move || {
            for shape in [nested, chained] {
                let valid = (1..).map_while(|depth| Expression::parse(&shape(depth)).ok());
                assert_eq!(valid.last().unwrap().evaluate(&object()).0, Truth::True);
            }
        };
        let thread = std::thread::Builder::new().stack_size(1 << 20);
        thread.spawn(deepest).unwrap().join().unwrap();
    }

    #[test]
    fn loops_growth_and_patterns_end_at_the_limit() {
        for source in [
            "spec.many.all(a, spec.many.all(b, spec.many.all(c, true)))".into(),
            "spec.many.exists(a, spec.many.exists(b, false)) || true".into(),
            format!("[kind]{}.size() > 0", ".map(a, a + a + a + a)".repeat(16)),
            format!(
                "[status.?phase]{}.size() > 0",
                ".map(a, [a, a, a])".repeat(16)
            ),
            "spec.many.all(a, kind.matches('(a|W){0,30}'))".into(),
        ] {
            let (truth, cost) = Expression::parse(&source).unwrap().evaluate(&object());
            assert_eq!(truth, Truth::TooCostly, "{source}");
            assert!(cost < 2 * MAX_COST, "{source}");
        }
    }
}
