//! Real input passes, and what is past a limit gets a sentence that names it.

use anyhow::Result;

use super::validate;

const HEAD: &str = "---\napiVersion: v1\nkind: Pod\n";

/// A document whose last alias stands for 9 to the power of `levels` copies of `leaf`.
fn aliases(levels: usize, leaf: &str) -> String {
    let level = |n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    format!("{HEAD}a0: &a0 {leaf}\n") + &(1..=levels).map(level).collect::<String>()
}

#[test]
fn a_large_chart_passes_however_many_aliases_its_documents_have_together() -> Result<()> {
    // Together 2,000 documents, with 1.5 million values behind their aliases.
    let chart = aliases(3, "a").repeat(1700) + &HEAD.repeat(300);
    let summary = "0 valid, 0 invalid, 2000 of other kinds skipped\n";
    assert_eq!(validate(&["-"], chart.as_bytes())?, (0, summary.into()));
    Ok(())
}

#[test]
fn each_limit_is_named_when_it_is_passed() -> Result<()> {
    let too_large = "the input is larger than the limit of 64 MiB";
    let too_deep = "the document is nested more than 128 levels deep";
    let chain = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
    for (file, input, expected) in [
        ("/dev/zero", String::new(), too_large),
        ("-", aliases(3, &"a".repeat(1000)).repeat(100), too_large),
        (
            "-",
            aliases(11, "a"),
            "line 11, column 10: the aliases of this document stand for more than 1000000 values",
        ),
        (
            "-",
            format!("{HEAD}a: {}{}", "[".repeat(200), "]".repeat(200)),
            too_deep,
        ),
        ("-", aliases(0, "a") + &chain.collect::<String>(), too_deep),
    ] {
        let (code, text) = validate(&[file], input.as_bytes())?;
        assert!(code == 1 && text.contains(expected), "{text}");
    }
    Ok(())
}
