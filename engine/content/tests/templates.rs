//! Rendering, through the public API.

use corelane_content::{Languages, Params, RenderError, Source, Templates, Wording};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

fn params(json: &str) -> Params {
    Params::parse(json).expect("valid parameters")
}

fn body(source: &str, json: &str) -> Result<String, RenderError> {
    let mut templates = Templates::default();
    templates.add("t", Source { body: Some(source), ..Source::default() }).expect(source);
    let rendered = templates.render("t", (&params(json), None), Languages::All, 4096)?;
    Ok(rendered.body.expect("a body"))
}

#[test]
fn values_print_as_written() {
    let json = r#"{"a": 19.90, "b": 19.9, "e": 1E3, "zero": 0.00, "yes": true, "no": false, "n": -7,
        "big": 123456789012345678901234567890123456789012345, "id": 18446744073709551617,
        "list": [1.50, 1.5, true], "order": {"total": 5.00}, "text": "<b>{{ a }}", "digits": "12"}"#;
    for (source, expected) in [
        ("{{ a }} {{ b }} {{ a }} {{ e }} {{ n }}\n", "19.90 19.9 19.90 1E3 -7\n"),
        ("{{ big }}", "123456789012345678901234567890123456789012345"),
        ("{{ id }} {{ yes }} {{ no }}", "18446744073709551617 true false"),
        ("{{ list|join(', ') }} {{ list|length }} {{ list[-1] }}", "1.50, 1.5, true 3 true"),
        ("{% for x in list %}{{ x }};{% endfor %}", "1.50;1.5;true;"),
        ("{{ order.total }} {{ a|trim }} {{ digits|int }} {{ zero }}", "5.00 19.90 12 0.00"),
        ("{{ text }} {{ text|upper }}", "<b>{{ a }} <B>{{ A }}"),
        ("{{ 'éCOLE x'|capitalize }}", "École x"),
        ("{{ nick|default('you') }}{{ '!' if no == 'true' }} {{ a|default(nick) }}", "you 19.90"),
        ("{% if nick is not defined %}~ * {% endif %}", "~ * "),
    ] {
        assert_eq!(body(source, json).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn a_value_takes_the_same_branch_from_json_and_from_a_cell() {
    for (condition, value, expected) in [
        ("v|int > 3", "1", "no"),
        ("v|int > 3", "10", "yes"),
        ("v|int == -3", "-3.00", "yes"),
        ("v|float > 3", "3.5", "yes"),
        ("v|float == 19.9", "19.90", "yes"),
        ("v|lower == 'true'", "false", "no"),
        ("v|lower == 'true'", "true", "yes"),
        ("v not in ['0', 'false']", "0", "no"),
        ("v == '7' and w|default(0) == '0'", "7", "yes"),
    ] {
        let source = format!("{{% if {condition} %}}yes{{% else %}}no{{% endif %}}");
        for json in [format!(r#"{{"v": {value}}}"#), format!(r#"{{"v": "{value}"}}"#)] {
            assert_eq!(body(&source, &json).as_deref(), Ok(expected), "{condition} {json}");
        }
    }
}

#[test]
fn a_value_is_not_bent_into_a_number_or_a_list() {
    for (source, value, wanted) in [
        ("{{ v|int > 3 }}", "3.7", "a whole number"),
        ("{{ v|int > 3 }}", "", "a whole number"),
        ("{{ v|float > 3 }}", "NaN", "a number"),
        ("{{ v|length }}", "a,b", "a list"),
        ("{{ v|join('+') }}", "a,b", "a list"),
        ("{{ v|first }}", "a,b", "a list"),
        ("{{ v[0] }}", "a,b", "a list"),
        ("{% for x in v %}{% endfor %}", "a,b", "a list"),
    ] {
        let error = body(source, &json!({"v": value}).to_string()).expect_err(source);
        assert!(error.to_string().contains(&format!("{value:?} is not {wanted}")), "{error}");
    }
}

#[test]
fn names_in_any_script_reach_into_lists() {
    let json = r#"{"姓名": "王芳", "订单": {"行": [["a", "b"], ["c"]]}, "n": 1}"#;
    for (source, expected) in [
        ("你好，{{ 姓名 }}：{{ 订单.行[0][1] }}{{ (订单['行'])[n]|last }}", "你好，王芳：bc"),
        (
            "{% for x in 订单.行[0] %}{{ loop.index }}{{ x }}{{ ',' if not loop.last }}{% endfor %}",
            "1a,2b",
        ),
        ("{% for x in xs|default([]) if x != '' %}{% else %}none{% endfor %}", "none"),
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
        ("{{ name|float > 1 }}", "name"),
        ("{{ name.first }}", "name"),
        ("{% if vip == 'true' %}x{% endif %}", "vip"),
        ("{% for x in xs %}{% endfor %}", "xs"),
        ("{{ a|default(1) }}{{ b|int == c|default(1)|int }}", "b"),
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
    templates
        .add("t", Source { title: Some("{{ a }}{{ b }}{{ c }}"), ..Source::default() })
        .expect("valid");
    let (shared, own) = (params(r#"{"a":1,"b":2,"c":3}"#), params(r#"{"a":9,"b":null}"#));
    let rendered =
        templates.render("t", (&shared, Some(&own)), Languages::All, 3).expect("it fits");
    assert_eq!((rendered.title.as_deref(), rendered.body), (Some("923"), None));
    assert_eq!(
        templates.render("u", (&shared, None), Languages::All, 3),
        Err(RenderError::UnknownTemplate)
    );
}

#[test]
fn a_value_stays_inside_its_string() {
    let shape = |text: &str| json!({"a\"{{": text, "more": [1, {"b": text}, [], true]});
    let mut templates = Templates::default();
    templates
        .add("t", Source { data: Some(shape("{{ v }}")), ..Source::default() })
        .expect("valid");
    let pieces = ["\"", "\\", "\n", "\0", "{{ v }}", "{%", "}", ",", "中", "😀"];
    let mut random = StdRng::seed_from_u64(3);
    for _ in 0..200 {
        let text: String = (0..6).filter_map(|_| pieces.choose(&mut random).copied()).collect();
        let shared = params(&json!({"v": text}).to_string());
        let data =
            templates.render("t", (&shared, None), Languages::All, 4096).expect("it fits").data;
        let data: Value = serde_json::from_str(&data.expect("data")).expect("JSON");
        assert_eq!(data, shape(&text));
    }
}

#[test]
fn size_and_work_are_bounded() {
    let mut templates = Templates::default();
    let data = json!({"k": "{{ v }}"});
    templates
        .add(
            "t",
            Source {
                title: Some("ab"),
                body: Some("{{ v }}"),
                data: Some(data),
                ..Source::default()
            },
        )
        .expect("valid");
    let shared = params(r#"{"v": "\""}"#);
    let needed = "ab\"".len() + r#"{"k":"\""}"#.len();
    assert!(templates.render("t", (&shared, None), Languages::All, needed).is_ok());
    for most_bytes in 0..needed {
        assert_eq!(
            templates.render("t", (&shared, None), Languages::All, most_bytes),
            Err(RenderError::TooLarge)
        );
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
        ("{{ a * b }}", "no arithmetic"),
        ("{{ a|float + b|float }}", "no arithmetic"),
        ("{{ -a }}", "no arithmetic"),
        ("{{ first-name }}", "`first_name`"),
        ("{{ a|float }}", "as it was written"),
        ("{{ a|default(19.90) }}", "in quotes"),
        ("{% if n > 3 %}{% endif %}", "`x|int > 3`"),
        ("{% if n > '3' %}{% endif %}", "`x|int > 3`"),
        ("{{ n == 1 }}", "`x|int > 3`"),
        ("{{ n == m }}", "`x|int > 3`"),
        ("{{ n|int == '1' }}", "`x|int > 3`"),
        ("{{ n|default(0) > 1 }}", "`x|int > 3`"),
        ("{{ n in [1, 2] }}", "quoted string"),
        ("{{ 'vip' in tags }}", "quoted string"),
        ("{{ vip == true }}", "quoted string"),
        ("{{ 1 < n < 3 }}", "`and`"),
        ("{% if vip %}{% endif %}", "no condition"),
        ("{% if a is defined %}{% elif not vip %}{% endif %}", "no condition"),
        ("{% for x in xs if x.on %}{% endfor %}", "no condition"),
        ("{{ 'x' if vip|default(false) }}", "no condition"),
        ("{{ loop.last or a is defined }}", "no condition"),
        ("{% set a = b %}", "only blocks"),
        ("{{ range(9) }}", "no functions"),
        ("{% include 'x' %}", "include"),
    ] {
        let data = Some(json!({"link": source}));
        let error = Templates::default()
            .add("t", Source { title: Some("ok"), data, ..Source::default() })
            .expect_err(source);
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

#[test]
fn a_template_names_each_parameter_that_any_branch_reads() {
    let mut templates = Templates::default();
    let title = "{{ 姓名|default(nick) }}{% if vip is defined %}{{ order.lines[0] }}{% endif %}";
    let body = "{% for item in items %}{{ item }}{{ loop.index }}{% endfor %} {{ item }}";
    let data = serde_json::json!({ "links": ["{{ link }}"], "{{ key }}": 1 });
    templates
        .add(
            "all",
            Source { title: Some(title), body: Some(body), data: Some(data), ..Source::default() },
        )
        .expect("valid");
    let names = Vec::from_iter(templates.parameters("all").expect("known"));
    assert_eq!(names, ["item", "items", "link", "nick", "order", "vip", "姓名"]);
    assert_eq!(templates.parameters("other"), None);
}

#[test]
fn a_no_break_space_in_a_tag_is_named() {
    let error = Templates::default()
        .add("pasted", Source { title: Some("{{\u{a0}name }}"), ..Source::default() });
    assert!(error.expect_err("no plain space").problem.contains("no-break space"));
}

#[test]
fn a_language_takes_the_plain_parts_that_it_lacks_and_options_are_rendered() {
    let mut templates = Templates::default();
    let source = Source {
        title: Some("Hello {{ name }}"),
        body: Some("Sale"),
        options: Some(serde_json::json!({ "image": "https://shop.example/{{ picture }}" })),
        locales: vec![("de".into(), Wording { title: Some("Hallo {{ anrede }}"), body: None })],
        ..Source::default()
    };
    templates.add("t", source).expect("valid");
    assert!(
        templates.parameters("t").expect("it is there").iter().eq(["anrede", "name", "picture"])
    );
    let shared = params(r#"{"name": "Ann", "anrede": "Frau Li", "picture": "a\"b"}"#);
    let render =
        |languages| templates.render("t", (&shared, None), languages, 4096).expect("it fits");
    let [austrian, french] = ["de-AT", "fr"].map(|locale| render(Languages::For(locale)));
    assert_eq!(
        (austrian.title, austrian.body),
        (Some("Hallo Frau Li".into()), Some("Sale".into()))
    );
    assert_eq!((french.title, french.locales), (Some("Hello Ann".into()), Vec::new()));
    assert_eq!(french.options.as_deref(), Some(r#"{"image":"https://shop.example/a\"b"}"#));
    let german = Wording { title: Some("Hallo Frau Li".into()), body: None };
    assert_eq!(render(Languages::All).locales, [("de".into(), german)]);
}
