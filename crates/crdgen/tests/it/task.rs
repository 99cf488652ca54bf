use std::fs;

use windlass_crdgen::{Crdgen, Error, Mode, read, reference};

use crate::widget::widget;

#[test]
fn drift_fails_the_check_with_a_diff_and_a_run_mends_it_without_touching_other_files() {
    let dir = tempfile::tempdir().unwrap();
    let (out, page) = (dir.path().join("crds"), dir.path().join("docs/api.md"));
    let task = |spec| Crdgen::new(&out, [widget(spec)]).reference(&page);
    let (old, new) = (task("{maximum: 5}"), task("{maximum: 6}"));
    assert!(old.run(Mode::Check).is_err() && !out.exists());
    old.run(Mode::Write).unwrap();
    assert_eq!(read(&out).unwrap(), [widget("{maximum: 5}")]);

    let text = fs::read_to_string(out.join("widgets.example.com.yaml")).unwrap();
    fs::write(
        out.join("widgets.example.com.yaml"),
        text.replace('\n', "\r\n"),
    )
    .unwrap();
    old.run(Mode::Check).unwrap();

    fs::write(out.join("retired.yaml"), text).unwrap();
    fs::write(out.join("mine.yaml"), "mine").unwrap();
    let diff = new.run(Mode::Check).unwrap_err().to_string();
    let has = |sign, text| {
        diff.lines()
            .any(|line| line.starts_with(sign) && line.contains(text))
    };
    assert!(
        has('-', "maximum: 5") && has('+', "maximum: 6") && has('+', "maximum 6"),
        "{diff}"
    );
    assert!(diff.contains("retired.yaml is no longer generated"));
    new.run(Mode::Write).unwrap();
    new.run(Mode::Check).unwrap();
    assert!(out.join("mine.yaml").exists() && !out.join("retired.yaml").exists());
}

#[test]
fn a_break_of_the_released_crds_fails_until_it_is_accepted() {
    let dir = tempfile::tempdir().unwrap();
    let released = dir.path().join("released");
    Crdgen::new(&released, [widget("{maximum: 5}")])
        .run(Mode::Write)
        .unwrap();
    let task = |spec| Crdgen::new(dir.path().join("crds"), [widget(spec)]).released(&released);
    let place = "widgets.example.com v1 .spec";

    task("{maximum: 6}").run(Mode::Write).unwrap();
    for mode in [Mode::Write, Mode::Check] {
        assert!(matches!(
            task("{maximum: 4}").run(mode),
            Err(Error::Breaking(_))
        ));
    }
    task("{maximum: 4}").accept(place).run(Mode::Check).unwrap();
    let stale = task("{maximum: 6}").accept(place).run(Mode::Write);
    assert!(matches!(stale, Err(Error::NothingToAccept(_))));
}

#[test]
fn input_that_could_hide_a_change_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("crds.json");
    let [a, b] = ["{}", "{maximum: 1}"].map(|spec| serde_json::to_string(&widget(spec)).unwrap());
    for (text, expected) in [
        ("{kind: ConfigMap}".into(), "there is no CRD"),
        (format!("{a}\n{b}"), "is defined twice"),
        (a.replace("k8s.io/v1", "k8s.io/v1beta1"), "only CRDs of"),
        (a.replace("versions", "version"), "spec.versions"),
        (a.replace("true", "3"), "malformed"),
    ] {
        fs::write(&file, text).unwrap();
        let error = read(&file).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_reference_lists_each_object_once_and_keeps_its_table_whole() {
    let port = r#"{type: object, required: [name], properties: {name: {type: string, pattern: "a|b", description: "Is <x>,\nor `<y>`."}}}"#;
    let spec = format!(
        "{{type: object, properties: {{all: {{type: array, default: [], items: {port}}}, main: {port}}}}}"
    );
    let page = reference(&[widget(&spec)]);
    let rows = r"
| `spec.all` | list of object | `[]` |  |
| `spec.all[*].name` | string | required | Is &lt;x>, or `<y>`. Limits: pattern `a\|b`. |
| `spec.main` | object |  | Has the fields of `spec.all[*]` in [Widget v1](#widget-examplecomv1). |
";
    assert!(
        page.ends_with(rows) && page.contains("## Widget (example.com/v1)"),
        "{page}"
    );
}
