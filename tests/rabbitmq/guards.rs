//! A cluster's guards hold by whichever address it is reached.

use serde_json::json;

use crate::support::network::Tap;
use crate::support::rabbitmq::{CURRENT, Vhost};
use crate::support::records::numbered;
use crate::{fail, shop};

#[test]
fn another_address_of_a_read_only_cluster_is_read_only() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(1));
    let api = Tap::at("127.0.0.2:15672", &vhost.api_address());
    let node = Tap::at("127.0.0.2:0", &vhost.variable("")["amqp://".len()..]);
    let line = format!("dlq redrive failed -c amqp://{}/{}", node.address, vhost.name);
    let weir = vhost.weir("read_only = true");
    weir.run(&format!("{line} --execute --confirm orders"))
        .exits(4)
        .complains("read-only.*It is the same cluster as main");
    assert!(api.sent().contains("/api/overview"));
    assert_eq!(vhost.ready("failed"), 1);
}
