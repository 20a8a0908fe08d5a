//! `corelane campaign`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::{TEMPLATE, client, json};
use crate::support::{
    Deployment, Ended, Moment, Node, Process, Sink, TENANTS, assert_fields, text, wait_until,
};

const USERS: &str = "user,locale,tags\nann,de-AT,vip\nbob,en,vip|de\n=cy,,vip|staff\ndi,de,\n";

struct Shop {
    sink: Sink,
    node: Node,
    deployment: Deployment,
}

impl Shop {
    fn start() -> Shop {
        let sink = Sink::start();
        let deployment = Deployment::embedded().sending_to(&sink).with(TEMPLATE);
        deployment.write("users.csv", USERS);
        let shop = Shop { sink, node: deployment.start(), deployment };
        shop.run("users import users.csv").assert_success();
        shop
    }

    fn run(&self, line: &str) -> Ended {
        Process::run(&mut client(&self.deployment, &self.node, line))
    }

    #[track_caller]
    fn campaign(&self, line: &str) -> Value {
        json(&self.run(&format!("campaign {line} --json")).assert_success())
    }

    /// Each user's title, once the campaign `sale` is done.
    #[track_caller]
    fn await_titles(&self, count: usize) -> Value {
        self.node.await_funnel("?campaign=sale", json!({ "delivered": count }));
        wait_until("the campaign to be done", || self.campaign("status sale")["state"] == "done");
        let all = self.sink.await_confirmed(count);
        assert_eq!(all.len(), count);
        json!(BTreeMap::from_iter(all.iter().map(|sent| (text(&sent["user"]), &sent["title"]))))
    }
}

#[test]
fn a_paused_campaign_is_corrected_and_reaches_its_tags_in_each_language() {
    let shop = Shop::start();
    let made = shop.campaign(
        "create sale --tag vip --not-tag staff --title Prize --body Today --title-in de=Preis \
         --rate 500 --paused",
    );
    assert_fields(&made, json!({ "state": "paused", "audience_size": 2, "rate": 500 }));
    let edited = shop.campaign("create sale --title Price");
    assert_fields(&edited, json!({ "state": "paused", "version": 2, "rate": 500 }));
    assert_eq!(edited["message"]["body"], "Today");
    let shown = shop.run("campaign status sale").assert_success();
    for words in ["sale: paused\n", "2 (tagged vip; with none of staff)", "`Price`, also in de"] {
        assert!(shown.contains(words), "{shown}");
    }

    assert_eq!(shop.campaign("resume sale")["paused"], false);
    assert_eq!(shop.await_titles(2), json!({ "ann": "Preis", "bob": "Price" }));
    assert!(shop.run("campaign status sale").assert_success().contains("delivered 2"));
    assert!(shop.run("campaign status").assert_success().contains("  sale  (tenant default)"));
}

#[test]
fn one_kind_of_start_replaces_the_other_and_now_drops_both() {
    let shop = Shop::start();
    let made = shop.campaign("create sale --any-tag de,staff --title Hi --delay 2h --rate 9");
    assert!(made["state"] == "scheduled" && made["send_at"].is_string(), "{made}");
    let later = &Moment::after(Duration::from_secs(3 * 86_400)).rfc3339[..19];
    let local = shop.campaign(&format!("create sale --local-time {later}"));
    assert_fields(&local, json!({ "send_at": null, "local_time": later }));
    assert_eq!(shop.campaign("pause sale")["state"], "paused");
    let cleared = shop.campaign("create sale --now --rate none");
    assert_fields(&cleared, json!({ "state": "paused", "local_time": null, "rate": null }));
    shop.campaign("resume sale");
    assert_eq!(shop.await_titles(2), json!({ "=cy": "Hi", "bob": "Hi" }));
}

#[test]
fn an_export_has_each_outcome_and_no_formula() {
    let shop = Shop::start();
    shop.deployment.write("sale.json", r#"{"audience": "all", "message": {"title": "Hi"}}"#);
    shop.campaign("create sale --file sale.json");
    shop.await_titles(4);
    let csv = shop.run("campaign export sale").assert_success();
    assert!(csv.starts_with("user,status,") && csv.contains("\n'=cy,delivered,"), "{csv}");
    let lines = shop.run("campaign export sale --format jsonl").assert_success();
    let statuses = Vec::from_iter(lines.lines().map(|line| json(line)["status"].take()));
    assert_eq!(statuses, ["delivered"; 4]);
}

#[test]
fn a_second_file_adds_to_the_list_under_the_same_template() {
    let shop = Shop::start();
    shop.deployment.write("a.csv", "user,name\nann,Ann\n");
    shop.deployment.write("b.csv", "user,name,code\nann,Other,1\nnew,Ned,\n");
    shop.campaign("create sale --users-file a.csv --template sale --param code=7");
    assert_eq!(shop.campaign("create sale --users-file b.csv")["audience_size"], 2);
    assert_eq!(shop.await_titles(2), json!({ "ann": "Hi Ann", "new": "Hi Ned" }));
}

#[test]
fn a_dry_run_shows_each_language_counts_the_audience_and_makes_nothing() {
    let shop = Shop::start();
    let ended = shop.run("campaign create sale --tag vip --title Hi --title-in de=Tag --dry-run");
    assert!(ended.stderr.contains("3 users"), "{}", ended.stderr);
    let titles = Vec::from_iter(ended.assert_success().lines().map(|it| json(it)["title"].take()));
    assert_eq!(titles, ["Hi", "Tag"]);
    shop.run("campaign status sale").assert_failure(2, &["404"]);
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    let shop = Shop::start();
    shop.deployment.write("list.json", "[]");
    for (line, cause) in [
        ("create sale --title Hi", "needs an audience"),
        ("create sale --all", "message is empty"),
        ("create sale --all --template sael", "sael"),
        ("create sale --all --title Hi --rate 0", "whole number"),
        ("create sale --all --title Hi --local-time noon", "local_time"),
        ("create sale --all --title Hi --title-in German=Tag", "language tag"),
        ("create sale --all --users-file users.csv --title Hi", "Usage"),
        ("create sale --users-file users.csv --template sale", "another column"),
        ("create sale --file list.json", "list.json"),
        ("export sale", "404"),
        ("status sale", "404"),
    ] {
        shop.run(&format!("campaign {line}")).assert_failure(2, &[cause]);
    }
    shop.run("campaign pause sael").assert_failure(0, &["check its spelling"]);
}

#[test]
fn a_tenant_has_its_own_campaigns_and_an_admin_names_the_tenant() {
    let deployment = Deployment::embedded().with(TENANTS);
    let node = deployment.start();
    let run =
        |key, line: &str| Process::run(client(&deployment, &node, line).env("CORELANE_KEY", key));
    run("admin-key", "campaign create a/b --tenant shop --all --title Hi --paused")
        .assert_success();
    assert!(run("shop-key", "campaign status a/b").assert_success().starts_with("a/b: paused"));
    run("ads-key", "campaign status a/b").assert_failure(2, &["404"]);
    run("ads-key", "campaign resume a/b --tenant shop").assert_failure(2, &["403"]);
}

#[test]
fn an_edit_makes_no_campaign() {
    let shop = Shop::start();
    assert_eq!(shop.run("campaign edit sale --all --title Hi").code, Some(2));
    shop.node.campaign_call("GET", "sale").send().assert_problem(404);
    shop.campaign("create sale --all --title Hi --paused");
    assert_eq!(shop.campaign("edit sale --title Hello")["message"]["title"], "Hello");
}
