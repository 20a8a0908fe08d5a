//! Rendering, through the public API.

use corelane_content::{Params, RenderError, Templates};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

fn params(json: &str) -> Params {
    Params::parse(json).expect("valid parameters")
}

fn body(source: &str, json: &str) -> Result<String, RenderError> {
    let mut templates = Templates::default();
    templates.add("t", None, Some(source), None).expect(source);
    let rendered = templates.render("t", &params(json), None, 4096)?;
    Ok(rendered.body.expect("a body"))
}

#[test]
fn values_print_as_written_and_compare_as_values() {
    let json = r#"{"a": 19.90, "b": 19.9, "e": 1E3, "zero": 0.00, "yes": true, "no": false, "n": -7,
        "big": 123456789012345678901234567890123456789012345, "id": 18446744073709551617,
        "list": [1.50, 1.5, true], "order": {"total": 5.00}, "text": "<b>{{ a }}", "digits": "12"}"#;
    for (source, expected) in [
        ("{{ a }} {{ b }} {{ a }} {{ e }} {{ n }}\n", "19.90 19.9 19.90 1E3 -7\n"),
        ("{{ big }}", "123456789012345678901234567890123456789012345"),
        ("{{ id }} {{ yes }} {{ no }}", "18446744073709551617 true false"),
        ("{{ a > 9 }} {{ a < 100 }} {{ a == b }} {{ e == 1000 }}", "true true true true"),
        ("{% if zero or no %}x{% else %}{{ zero }}{% endif %}", "0.00"),
        ("{{ list|join(', ') }} {{ list|length }} {{ list[-1] }}", "1.50, 1.5, true 3 true"),
        ("{% for x in list %}{{ x }};{% endfor %}", "1.50;1.5;true;"),
        ("{{ order.total }} {{ a|trim }} {{ digits|int + 1 }}", "5.00 19.90 13"),
        ("{{ text }} {{ text|upper }}", "<b>{{ a }} <B>{{ A }}"),
        ("{{ nick|default('you') }}{{ '!' if no }} {{ a|default(nick) }}", "you 19.90"),
        ("{% if nick is not defined %}~ * {% endif %}", "~ * "),
    ] {
        assert_eq!(body(source, json).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn a_missing_or_null_parameter_is_named() {
    let json = r#"{"null": null, "order": {"lines": [{}, null]}}"#;
    for (source, name) in [
        ("{{ name }}", "name"),
        ("{{ null }}", "null"),
        ("{{ range }}", "range"),
        ("{{ name|upper }}", "name"),
        ("{{ name|length }}", "name"),
        ("{{ name|join }}", "name"),
        ("{{ name|int }}", "name"),
        ("{{ name + 1 }}", "name"),
        ("{{ name.first }}", "name"),
        ("{% if vip %}x{% endif %}", "vip"),
        ("{% for x in xs %}{% endfor %}", "xs"),
        ("{{ a|default(1) }}{{ b == c|default(1) }}", "b"),
        ("{{ order.lines[0].sku }}", "order.lines[0].sku"),
        ("{{ order.lines[1] }}", "order.lines[1]"),
    ] {
        let missing = RenderError::MissingParameter(name.to_owned());
        assert_eq!(body(source, json), Err(missing), "{source}");
    }
}

#[test]
fn own_parameters_win_unless_null() {
    let mut templates = Templates::default();
    templates.add("t", Some("{{ a }}{{ b }}{{ c }}"), None, None).expect("valid");
    let (shared, own) = (params(r#"{"a":1,"b":2,"c":3}"#), params(r#"{"a":9,"b":null}"#));
    let rendered = templates.render("t", &shared, Some(&own), 3).expect("it fits");
    assert_eq!((rendered.title.as_deref(), rendered.body), (Some("923"), None));
    assert_eq!(templates.render("u", &shared, None, 3), Err(RenderError::UnknownTemplate));
}

#[test]
fn a_value_stays_inside_its_string() {
    let shape = |text: &str| json!({"a\"{{": text, "more": [1, {"b": text}, [], true]});
    let mut templates = Templates::default();
    templates.add("t", None, None, Some(shape("{{ v }}"))).expect("valid");
    let pieces = ["\"", "\\", "\n", "\0", "{{ v }}", "{%", "}", ",", "中", "😀"];
    let mut random = StdRng::seed_from_u64(3);
    for _ in 0..200 {
        let text: String = (0..6).filter_map(|_| pieces.choose(&mut random).copied()).collect();
        let shared = params(&json!({"v": text}).to_string());
        let data = templates.render("t", &shared, None, 4096).expect("it fits").data;
        let data: Value = serde_json::from_str(&data.expect("data")).expect("JSON");
        assert_eq!(data, shape(&text));
    }
}

#[test]
fn size_and_work_are_bounded() {
    let mut templates = Templates::default();
    let data = json!({"k": "{{ v }}"});
    templates.add("t", Some("ab"), Some("{{ v }}"), Some(data)).expect("valid");
    let shared = params(r#"{"v": "\""}"#);
    let needed = "ab\"".len() + r#"{"k":"\""}"#.len();
    assert!(templates.render("t", &shared, None, needed).is_ok());
    for most_bytes in 0..needed {
        assert_eq!(templates.render("t", &shared, None, most_bytes), Err(RenderError::TooLarge));
    }
    let nested = "{% for a in xs %}{% for b in xs %}{% endfor %}{% endfor %}";
    let error = body(nested, &json!({"xs": vec![0; 1000]}).to_string()).expect_err("too long");
    assert!(error.to_string().contains("too many steps"), "{error}");
}

#[test]
fn a_faulty_template_is_refused_when_added() {
    for (source, hint) in [
        ("{{ name", "line 1"),
        ("{{ a|uper }}", "`uper`"),
        ("{{ a is not odd }}", "`odd`"),
        ("{{ a ~ b }}", "`~`"),
        ("{{ a * b }}", "`*`"),
        ("{{ range(9) }}", "`range(...)`"),
        ("{% include 'x' %}", "include"),
    ] {
        let data = Some(json!({"link": source}));
        let error = Templates::default().add("t", Some("ok"), None, data).expect_err(source);
        assert_eq!(error.part, "data");
        assert!(error.problem.contains(hint) && error.problem.contains("`link`"), "{error}");
    }
}

#[test]
fn parameters_must_be_a_json_object_of_bounded_depth() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(99), "]".repeat(99));
    for json in ["", "[]", "null", "{", r#"{"a":"\ud800"}"#, &deep] {
        assert!(Params::parse(json).is_err(), "{json}");
    }
}
