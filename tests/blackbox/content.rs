//! Blocked words and link hosts.

use serde_json::json;

use crate::support::{Deployment, Sink, With};

const RULES: &str = "
    templates.glued.body = '{{ left }}{{ right }}'
    templates.link.data = { url = 'https://{{ host }}/offer' }
    [content]
    blocked_words = ['casino', 'ass']
    blocked_words_file = 'words.txt'
    allowed_link_hosts = ['shop.example']
";

#[test]
fn the_text_that_would_be_sent_is_judged_and_the_trace_names_the_cause() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with(RULES);
    deployment.write("words.txt", "赌博\r\nfree money\n");
    let node = deployment.start();
    let glued =
        |left, right| json!({ "template": "glued", "params": { "left": left, "right": right } });
    let link = |host| json!({ "template": "link", "params": { "host": host } });
    let blocked = [
        (json!({ "title": "CaSiNo night" }), "casino"),
        (json!({ "body": "ｃａｓｉｎｏ", "lane": "critical" }), "casino"),
        (json!({ "body": "cas\u{200b}ino" }), "casino"),
        (json!({ "body": "欢迎来赌\u{200d}博吧" }), "赌博"),
        (json!({ "body": "Free money!" }), "free money"),
        (glued("cas", "ino"), "casino"),
        (json!({ "body": "See https://elsewhere.example/a" }), "elsewhere.example"),
        (json!({ "body": "https://shop.example@elsewhere.example/" }), "elsewhere.example"),
        (link("shop.example.elsewhere.example"), "shop.example.elsewhere.example"),
    ];
    let harmless = [
        json!({ "title": "A classic pass", "body": "Our assistant is at https://shop.example/help" }),
        glued("ass", "ort"),
        link("shop.example"),
        json!({ "body": "Only the text counts", "campaign": "casino" }),
    ];
    let contents = blocked.iter().map(|(content, _)| content).chain(&harmless).cloned();
    let messages = Vec::from_iter(contents).with(json!({ "user": "u" }));
    let ids = node.post(json!(messages)).send().assert_accepted();
    // The word is spelt with an escape, which a search of the raw JSON would miss.
    node.post(r#"{"user": "u", "id": "escaped", "body": "c\u0061sino"}"#).send().assert_accepted();

    for (id, (_, cause)) in ids.iter().zip(&blocked) {
        node.await_status("u", id, "blocked").assert_reason(cause);
    }
    node.await_status("u", "escaped", "blocked");
    node.await_ended("normal", "delivered", harmless.len());
    node.await_ended("critical", "blocked", 1);
    assert_eq!(sink.ids(), ids[blocked.len()..]);
}
