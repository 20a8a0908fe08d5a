//! APNs's ways with HTTP/2 streams.

use std::collections::BTreeSet;
use std::time::Instant;

use super::frames::{FrameServer, go_away, stream_limit};
use super::{push, pushes};
use crate::support::{Apns, Deployment};

fn sending_to(server: &FrameServer, apns: &Apns) -> Deployment {
    let url = format!("shards = 1\nchannels.ios.url = 'http://{}'", server.address);
    Deployment::embedded().with(&apns.config("ios")).with(&url)
}

#[test]
fn streams_that_a_goaway_passed_over_go_on_a_new_connection_and_no_others() {
    let (server, apns) = (FrameServer::start(100), Apns::start());
    let deployment = sending_to(&server, &apns);
    let node = deployment.start();
    node.submit(&[push("first", "normal")]);
    server.next_stream().confirm();
    node.await_ended("normal", "delivered", 1);

    node.submit(&pushes(4, "normal"));
    let mut open = [(); 4].map(|()| server.next_stream());
    open.sort_by_key(|stream| stream.id);
    assert_eq!(open.each_ref().map(|it| (it.connection, it.id)), [(0, 3), (0, 5), (0, 7), (0, 9)]);
    open[0].write(&[go_away(5), open[0].success(), open[1].success()].concat());

    let resent = [(); 2].map(|()| {
        let stream = server.next_stream();
        assert_ne!(stream.connection, 0);
        stream.confirm();
        stream.title
    });
    assert_eq!(BTreeSet::from_iter(&resent), [&open[2].title, &open[3].title].into());
    node.await_ended("normal", "delivered", 5);
    assert_eq!(node.metrics().of_lane("failed_attempts_total", "normal"), 0);
}

#[test]
fn critical_pushes_leave_a_connection_that_was_cut_to_one_stream() {
    let (server, apns) = (FrameServer::start(100), Apns::start());
    let deployment = sending_to(&server, &apns);
    let node = deployment.start();
    node.submit(&[push("first", "critical")]);
    let first = server.next_stream();
    first.write(&[stream_limit(1), first.success()].concat());
    node.await_ended("critical", "delivered", 1);
    node.submit(&[push("stuck", "critical")]);
    assert_eq!(server.next_stream().connection, 0);

    node.submit(&pushes(10, "critical"));
    for _ in 0..10 {
        let stream = server.next_stream();
        assert_ne!(stream.connection, 0);
        stream.confirm();
    }
    node.await_ended("critical", "delivered", 11);
}

#[test]
fn one_stream_until_the_first_reply_brings_no_storm_of_connections() {
    let (server, apns) = (FrameServer::start(1), Apns::start());
    let deployment = sending_to(&server, &apns);
    let (node, start) = (deployment.start(), Instant::now());
    node.submit(&pushes(60, "bulk"));
    let first = server.next_stream();
    node.await_metric(r#"channel_in_flight{channel="ios"}"#, 60);
    first.write(&[first.success(), stream_limit(100)].concat());

    let others = Vec::from_iter((1..60).map(|_| server.next_stream()));
    let connections = 1 + others.iter().map(|stream| stream.connection).max().unwrap();
    // Another is opened for each half second that the newest leaves unanswered.
    let allowed = 2 + start.elapsed().as_millis() as usize / 500;
    assert!(connections <= allowed, "{connections} connections");
    others.iter().for_each(|stream| stream.confirm());
    node.await_ended("bulk", "delivered", 60);
}
