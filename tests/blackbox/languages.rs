//! `locales`, in a message and in a template.

use serde_json::json;

use crate::support::{Deployment, Sink, With, on_both_stacks, text};

on_both_stacks!(each_user_gets_the_nearest_language);

const TEMPLATE: &str = "
    [templates.shipped]
    title = 'Order {{ order }}'
    body = 'Shipped'
    locales = { de = { title = 'Bestellung {{ order }}' }, pt_br = { title = 'Pedido {{ order }}' } }
";

fn each_user_gets_the_nearest_language(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(TEMPLATE);
    let node = deployment.start();
    let titles = [("de-AT", "Bestellung 7"), ("pt-BR", "Pedido 7"), ("ja", "Order 7")];
    node.import(&titles.map(|(locale, _)| json!({ "user": locale, "locale": locale })));
    let locales = json!({ "de": { "title": "Bestellung 7" }, "pt-BR": { "title": "Pedido 7" } });
    let written = json!({ "title": "Order 7", "body": "Shipped", "locales": locales });
    let from_template = json!({ "template": "shipped", "params": { "order": 7 } });
    for content in [written, from_template] {
        for (locale, title) in titles {
            let message = content.clone().with(json!({ "user": locale }));
            let preview =
                node.call("POST", &format!("/v1/previews?locale={locale}")).json(&message);
            assert_eq!(preview.send().assert_json(200)["previews"][0]["message"]["title"], title);
            node.submit(&[message]);
        }
    }
    for sent in sink.await_confirmed(6) {
        assert!(titles.contains(&(text(&sent["user"]), text(&sent["title"]))), "{sent}");
        assert_eq!((&sent["body"], sent.get("locales")), (&json!("Shipped"), None));
    }
}
