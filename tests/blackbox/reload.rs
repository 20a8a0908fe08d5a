//! SIGHUP.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Deployment, Node, Sink, TENANTS, With, message, wait_until};

const FIRST: &str = "
    caps = [{ name = 'weekly', limit = 1, window = '7d' }]
    templates.sale.title = 'Old {{ n }}'
    content.blocked_words_file = 'blocked.txt'
";

impl Node {
    /// Returns once the node has counted this config as `applied` or `refused`.
    #[track_caller]
    pub fn reload(&self, deployment: &Deployment, config: &str, result: &str) {
        let series = format!(r#"config_reloads_total{{result="{result}"}}"#);
        let before = self.metrics().count(&series);
        deployment.write("corelane.toml", config);
        self.process.signal(Signal::HUP);
        self.await_metric(&series, before + 1);
    }
}

fn first(sink: &Sink) -> Deployment {
    let deployment = Deployment::embedded().sending_to(sink).with(TENANTS).with(FIRST);
    deployment.write("blocked.txt", "casino\n");
    deployment
}

#[test]
fn a_node_that_got_its_first_key_by_a_reload_keeps_one() {
    let sink = Sink::start();
    let open = || Deployment::embedded().sending_to(&sink);
    let deployment = open();
    let node = deployment.start();
    node.reload(&deployment, &open().with("admin_keys = ['admin-key']").config(), "applied");
    node.reload(&deployment, &open().config(), "refused");
    node.post(message("ada", "normal", "1")).send().assert_problem(401);
}

#[test]
fn keys_caps_templates_and_the_blocklist_are_taken_up() {
    let sink = Sink::start();
    let deployment = first(&sink);
    let node = deployment.start();
    let sale =
        |id| message("ada", "bulk", id).with(json!({ "template": "sale", "params": { "n": id } }));
    node.post(json!([sale("1"), sale("2")])).key("shop-key").send().assert_accepted();
    node.await_ended("bulk", "capped", 1);

    let deployment = deployment.with(
        "tenants.shop.keys = ['new-key']\ntemplates.sale.title = 'New {{ n }}'\n\
         caps = [{ name = 'weekly', limit = 2, window = '7d' }]\nchannels.hook.batch = 5",
    );
    deployment.write("blocked.txt", "lottery\n");
    node.reload(&deployment, &deployment.config(), "applied");
    node.post(sale("3")).key("shop-key").send().assert_problem(401);
    node.post(json!([sale("3"), sale("4")])).key("new-key").send().assert_accepted();
    node.await_ended("bulk", "capped", 2);
    node.await_ended("bulk", "delivered", 2);
    for word in ["casino", "lottery"] {
        let worded = message("ada", "normal", word).with(json!({ "title": word }));
        node.post(worded).key("new-key").send().assert_accepted();
    }
    node.await_status("ada", "lottery", "blocked");
    let titles = Vec::from_iter(sink.await_confirmed(3).iter().map(|it| it["title"].clone()));
    assert_eq!(titles, ["Old 1", "New 3", "casino"]);
    assert!(node.process.stderr().contains("`channels` need a restart"));
}

#[test]
fn a_file_with_any_fault_changes_nothing_and_the_log_says_why() {
    let sink = Sink::start();
    let deployment = first(&sink);
    let node = deployment.start();
    let changed = |toml| first(&sink).with("tenants.shop.keys = ['new-key']").with(toml).config();
    for (config, cause) in [
        (changed("").replace("\"new-key\"", "\"new-key"), "line"),
        (changed("templates.sale.title = '{{ n'"), "templates.sale"),
        (changed("content.blocked_words_file = 'absent.txt'"), "absent.txt"),
        (changed("tenants.bank.keys = ['bank-key']"), "\"bank\" is new"),
        (String::new(), "not reloaded"),
    ] {
        let logged = node.process.stderr().len();
        node.reload(&deployment, &config, "refused");
        wait_until(cause, || node.process.stderr()[logged..].contains(cause));
        node.post(message("ada", "normal", "1")).key("new-key").send().assert_problem(401);
        node.post(message("ada", "normal", "1")).key("shop-key").send().assert_accepted();
    }
    assert!(!node.process.stderr().contains("new-key"));
}
