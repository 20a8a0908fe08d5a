//! What the trace says of one message.

use std::fmt;

use serde_json::Value;

use super::{Call, Node, list, percent_encoded, text, watch};

/// Null while the trace has no such message.
pub struct Traced(pub Value);

impl Traced {
    pub fn status(&self) -> &str {
        self.0["status"].as_str().unwrap_or("unknown")
    }

    pub fn events(&self) -> Vec<&str> {
        let events = self.0["events"].as_array().into_iter().flatten();
        events.map(|event| text(&event["event"])).collect()
    }

    fn has_reason(&self, words: &str) -> bool {
        self.0["reason"].as_str().is_some_and(|reason| reason.contains(words))
    }

    #[track_caller]
    pub fn assert_reason(&self, words: &str) {
        assert!(self.has_reason(words), "{words}: {self}");
    }

    #[track_caller]
    pub fn assert_detail(&self, event: &str, words: &str) {
        let mut events = list(&self.0["events"]).iter().filter(|each| each["event"] == event);
        let says_so = |each: &Value| each["detail"].as_str().is_some_and(|it| it.contains(words));
        assert!(events.any(says_so), "no {event} event mentions {words:?}: {self}");
    }
}

impl fmt::Display for Traced {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Node {
    /// The query starts with its `?`, if there is one.
    pub fn trace_call(&self, user: &str, query: &str) -> Call {
        self.as_admin("GET", &format!("/v1/users/{}/messages{query}", percent_encoded(user)))
    }

    #[track_caller]
    pub fn trace(&self, user: &str, id: &str) -> Traced {
        let query = format!("?id={}", percent_encoded(id));
        let page = self.trace_call(user, &query).send().assert_json(200);
        assert!(list(&page["messages"]).len() <= 1, "{page}");
        Traced(page["messages"][0].clone())
    }

    #[track_caller]
    pub fn await_trace(
        &self,
        user: &str,
        id: &str,
        goal: &str,
        is_so: impl Fn(&Traced) -> bool,
    ) -> Traced {
        watch(&format!("{id:?} for {user:?} to {goal}"), || self.trace(user, id), is_so)
    }

    #[track_caller]
    pub fn await_status(&self, user: &str, id: &str, status: &str) -> Traced {
        self.await_trace(user, id, &format!("be {status}"), |traced| traced.status() == status)
    }

    #[track_caller]
    pub fn await_reason(&self, user: &str, id: &str, words: &str) -> Traced {
        let goal = format!("have a reason with {words:?}");
        self.await_trace(user, id, &goal, |traced| traced.has_reason(words))
    }

    #[track_caller]
    pub fn await_event(&self, user: &str, id: &str, event: &str) -> Traced {
        let goal = format!("have the event {event}");
        self.await_trace(user, id, &goal, |traced| traced.events().contains(&event))
    }
}
