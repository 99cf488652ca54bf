//! Limits what a CEL expression may cost, which the interpreter doesn't. No I/O.
//!
//! Each variable and literal is wrapped in a call that charges for the size of its value. No
//! allowed function does more than linear work on its arguments, so that bounds time and memory.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use cel::{
    Context, ExecutionError, FunctionContext, IdedExpr, Value,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue},
    objects::OptionalValue,
};

/// What one evaluation may cost. Reading a field or a short text costs 1.
pub(crate) const MAX_COST: u64 = 200_000;

/// The evaluator recurses.
const MAX_DEPTH: usize = 24;

/// No expression can spell these names.
const CHARGE: &str = "@charge";
const MATCHES: &str = "@matches";

const FUNCTIONS: [&str; 20] = [
    "bool",
    "bytes",
    "contains",
    "double",
    "dyn",
    "endsWith",
    "hasValue",
    "int",
    "lowerAscii",
    "or",
    "orValue",
    "size",
    "split",
    "startsWith",
    "string",
    "substring",
    "trim",
    "type",
    "upperAscii",
    "value",
];

const TYPES: [&str; 9] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "uint",
];

/// What an expression mentions.
#[derive(Default)]
pub(crate) struct Mentions {
    pub(crate) variables: Vec<String>,
    pub(crate) texts: Vec<String>,
}

/// Adds the charges to an expression, or says why it isn't allowed.
pub(crate) fn instrument(node: &mut IdedExpr) -> Result<Mentions, String> {
    let mut mentions = Mentions::default();
    visit(node, 0, &mut mentions)?;
    Ok(mentions)
}

fn visit(node: &mut IdedExpr, depth: usize, mentions: &mut Mentions) -> Result<(), String> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
    }
    if let Some(variable) = root(&node.expr) {
        // The interpreter appends to a loop's result in place only if that stands bare.
        if !variable.starts_with('@') && !TYPES.contains(&variable) {
            mentions.variables.push(variable.into());
            charge(node);
        }
        return Ok(());
    }
    let mut descend = |child: &mut IdedExpr| visit(child, depth + 1, mentions);
    match &mut node.expr {
        Expr::Literal(literal) => {
            if let LiteralValue::String(text) = literal {
                mentions.texts.push(text.inner().into());
            }
            charge(node);
        }
        Expr::Call(call) => {
            if call.func_name == "matches" {
                call.func_name = MATCHES.into();
                call.args.splice(..0, call.target.take().map(|text| *text));
            } else if call.func_name.starts_with(char::is_alphabetic)
                && !FUNCTIONS.contains(&call.func_name.as_str())
            {
                return Err(format!("there is no function {}", call.func_name));
            }
            let target = call.target.as_deref_mut();
            (target.into_iter().chain(&mut call.args)).try_for_each(descend)?;
        }
        Expr::Select(select) => match root(&select.operand.expr) {
            // `has()` copies nothing.
            Some(variable) => mentions.variables.push(variable.into()),
            None => descend(&mut select.operand)?,
        },
        Expr::List(list) => list.elements.iter_mut().try_for_each(descend)?,
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    descend(&mut entry.key)?;
                    descend(&mut entry.value)?;
                }
            }
        }
        Expr::Comprehension(each) => {
            descend(&mut each.iter_range)?;
            descend(&mut each.loop_step)?;
            charge(&mut each.iter_range);
            // `all` and `exists` go on after an error in their step, but not after one here.
            if !matches!(each.loop_cond.expr, Expr::Literal(_)) {
                charge(&mut each.loop_cond);
            }
            mentions.variables.retain(|name| *name != each.iter_var);
        }
        _ => return Err("it builds a message, and there are no message types".into()),
    }
    Ok(())
}

/// The `a` of `a.b.c`.
fn root(mut expr: &Expr) -> Option<&str> {
    loop {
        match expr {
            Expr::Ident(name) => return Some(name),
            Expr::Select(select) if !select.test => expr = &select.operand.expr,
            _ => return None,
        }
    }
}

fn charge(node: &mut IdedExpr) {
    let inner = std::mem::take(node);
    node.expr = Expr::Call(CallExpr {
        func_name: CHARGE.into(),
        target: None,
        args: vec![inner],
    });
}

fn size(value: &Value) -> u64 {
    1 + match value {
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(fields) => fields.map.values().map(|value| 1 + size(value)).sum(),
        Value::String(text) => text.len() as u64 / 16,
        Value::Bytes(bytes) => bytes.len() as u64 / 16,
        other => (<&OptionalValue>::try_from(other).ok())
            .and_then(OptionalValue::value)
            .map_or(0, size),
    }
}

/// What one evaluation has cost so far.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<AtomicU64>);

impl Meter {
    /// Adds the functions that [`instrument`] calls.
    pub(crate) fn install(context: &mut Context<'_, '_>) -> Self {
        let meter = Self::default();
        let (for_values, for_patterns) = (meter.clone(), meter.clone());
        let charge = move |call: &FunctionContext<'_, '_>| {
            for_values.add(0)?;
            let value = Value::try_from(call.args[0].as_ref())?;
            for_values.add(size(&value)).map(|()| value)
        };
        // At worst, a search takes the text's length times the compiled pattern's.
        let matches = move |text: Arc<String>, pattern: Arc<String>| {
            for_patterns.add(1000 + 4 * text.len() as u64)?;
            let mut builder = regex::bytes::RegexBuilder::new(&pattern);
            match builder.unicode(false).size_limit(32 << 10).build() {
                Ok(pattern) => Ok(pattern.is_match(text.as_bytes())),
                Err(_) => Err(ExecutionError::function_error(
                    "matches",
                    "the pattern is invalid or too large",
                )),
            }
        };
        // Only the name of a standard function is refused.
        let _ = context.add_function(CHARGE, charge);
        let _ = context.add_function(MATCHES, matches);
        meter
    }

    fn add(&self, cost: u64) -> Result<(), ExecutionError> {
        if self.0.fetch_add(cost, Ordering::Relaxed) + cost > MAX_COST {
            return Err(ExecutionError::function_error(CHARGE, "too costly"));
        }
        Ok(())
    }

    pub(crate) fn cost(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
