//! The API reference.

use serde_json::json;

use crate::schema::{
    Crd, Schema, Version, bounds, entries, fields, items, keeps_unknown, requires, root, sizes,
    type_of,
};

/// A page of Markdown, with a table of fields for each served version of each CRD.
///
/// The fields of an object that occurs in several places are listed once.
pub fn reference(crds: &[Crd]) -> String {
    let served: Vec<_> = (crds.iter())
        .flat_map(|crd| crd.spec.versions.iter().map(move |version| (crd, version)))
        .filter(|(_, version)| version.served)
        .collect();
    let mut page = Page {
        lines: vec!["# API reference".into(), String::new()],
        listed: Vec::new(),
    };
    for (crd, version) in &served {
        page.lines.push(format!("- {}", link(crd, version)));
    }
    for (crd, version) in served {
        page.section(crd, version);
    }
    page.lines.join("\n") + "\n"
}

fn title(crd: &Crd, version: &Version) -> String {
    format!(
        "{} ({}/{})",
        crd.spec.names.kind, crd.spec.group, version.name
    )
}

fn link(crd: &Crd, version: &Version) -> String {
    let anchor = (title(crd, version).to_lowercase().replace(' ', "-"))
        .replace(|c: char| !c.is_alphanumeric() && c != '-', "");
    format!("[{} {}](#{anchor})", crd.spec.names.kind, version.name)
}

struct Page<'a> {
    lines: Vec<String>,
    /// The objects whose fields have been listed, and where.
    listed: Vec<(&'a Schema, String)>,
}

impl<'a> Page<'a> {
    fn section(&mut self, crd: &Crd, version: &'a Version) {
        let (names, scope) = (&crd.spec.names, &crd.spec.scope);
        let all = [&names.plural]
            .into_iter()
            .chain(names.short_names.iter().flatten());
        let all: Vec<_> = all.map(|name| code(name)).collect();
        let mut paragraphs = vec![format!("## {}", title(crd, version))];
        if version.deprecated == Some(true) {
            let warning = prose(version.deprecation_warning.as_deref().unwrap_or_default());
            paragraphs.push(format!("**Deprecated.** {warning}").trim_end().into());
        }
        paragraphs.extend(root(version).and_then(|root| root.description.as_deref().map(prose)));
        paragraphs.push(format!("Scope: {scope}. Names: {}.", all.join(", ")));
        let rules = root(version).map(rules).unwrap_or_default();
        paragraphs.extend((!rules.is_empty()).then(|| rules.join(" ")));
        paragraphs.push("| Field | Type | Default | Meaning |\n|---|---|---|---|".into());
        self.lines.push(format!("\n{}", paragraphs.join("\n\n")));
        if let Some(root) = root(version) {
            self.rows(&link(crd, version), "", root);
        }
    }

    fn rows(&mut self, section: &str, prefix: &str, object: &'a Schema) {
        for (name, schema) in fields(object) {
            let path = format!("{prefix}{name}");
            let (mut inner, mut inner_path) = (schema, path.clone());
            let mut meaning = Vec::from_iter(schema.description.as_deref().map(prose));
            meaning.extend(constraints(schema));
            while let Some(next) = items(inner).or(entries(inner)) {
                inner = next;
                inner_path.push_str("[*]");
                let each = constraints(inner);
                meaning.extend((!each.is_empty()).then(|| format!("**Each:** {}", each.join(" "))));
            }
            let is_twin = |other: &Schema| {
                other.properties == inner.properties && other.required == inner.required
            };
            let twin = self.listed.iter().find(|(other, _)| is_twin(other));
            meaning.extend(twin.map(|(_, place)| format!("Has the fields of {place}.")));
            let is_new = twin.is_none() && fields(inner).next().is_some();
            let default = match &schema.default {
                Some(default) => code(&default.0.to_string()),
                None if requires(object, name) => "required".into(),
                None => String::new(),
            };
            let cells = [code(&path), kind(schema), default, meaning.join(" ")];
            let cells = cells.map(|cell| cell.replace('|', "\\|"));
            self.lines.push(format!("| {} |", cells.join(" | ")));
            if is_new {
                self.listed
                    .push((inner, format!("{} in {section}", code(&inner_path))));
                self.rows(section, &format!("{inner_path}."), inner);
            }
        }
    }
}

fn kind(schema: &Schema) -> String {
    match (items(schema), entries(schema), &schema.format) {
        (Some(items), ..) => format!("list of {}", kind(items)),
        (_, Some(entries), _) => format!("map of {}", kind(entries)),
        (.., Some(format)) => format!("{} ({format})", type_of(schema)),
        _ => type_of(schema).into(),
    }
}

/// A sentence for each.
fn constraints(schema: &Schema) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(choices) = &schema.enum_ {
        let choices = choices.iter().filter(|choice| !choice.0.is_null());
        let choices: Vec<_> = choices
            .map(|choice| code(&json!(choice).to_string()))
            .collect();
        sentences.push(format!("One of {}.", choices.join(", ")));
    }
    let bounds = bounds(schema).into_iter().flatten();
    let sizes = sizes(schema).into_iter().flatten();
    let limits: Vec<_> = (bounds.map(|bound| format!("{} {bound}", bound.keyword)))
        .chain(sizes.filter_map(|(keyword, size)| Some(format!("{keyword} {}", size?))))
        .chain(schema.multiple_of.map(|step| format!("multipleOf {step}")))
        .chain(
            schema
                .pattern
                .iter()
                .map(|pattern| format!("pattern {}", code(pattern))),
        )
        .collect();
    sentences.extend((!limits.is_empty()).then(|| format!("Limits: {}.", limits.join(", "))));
    sentences.extend(keeps_unknown(schema).then(|| "Fields that aren't listed are kept.".into()));
    sentences.extend(rules(schema));
    sentences
}

fn rules(schema: &Schema) -> Vec<String> {
    let mut sentences = Vec::new();
    for rule in schema.x_kubernetes_validations.iter().flatten() {
        let text = (rule.message.as_deref()).map_or_else(|| code(&rule.rule), prose);
        let field = rule.field_path.as_deref();
        let field = field.map(|path| format!(" for {}", code(path.trim_start_matches('.'))));
        sentences.push(format!(
            "Rule{}: {}.",
            field.unwrap_or_default(),
            text.trim_end_matches('.')
        ));
    }
    sentences.dedup();
    sentences
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Outside of code, `<name>` would be taken for HTML and vanish.
fn prose(text: &str) -> String {
    let line = one_line(text);
    let parts = line.split('`').zip([false, true].into_iter().cycle());
    let parts = parts.map(|(part, is_code)| {
        if is_code {
            part.into()
        } else {
            part.replace('<', "&lt;")
        }
    });
    parts.collect::<Vec<String>>().join("`")
}

fn code(text: &str) -> String {
    let text = one_line(text);
    match text.matches('`').count() {
        0 => format!("`{text}`"),
        count => format!("{0} {text} {0}", "`".repeat(count + 1)),
    }
}
