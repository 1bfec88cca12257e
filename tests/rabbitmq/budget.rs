//! What watching asks of the management API, and what it does when a call fails.

use serde_json::json;

use crate::support::http;
use crate::support::network::Tap;
use crate::support::rabbitmq::{CURRENT, Vhost};
use crate::support::records::numbered;
use crate::support::weir::{assert_has, items, named};
use crate::{leading_to, rows};

#[test]
fn many_queues_take_a_few_calls_and_none_is_missed_when_others_vanish_between_pages() {
    let vhost = Vhost::new(CURRENT);
    let names = Vec::from_iter((0..502).map(|number| format!("q{number:03}")));
    vhost.call(json!(["declare", names, {}]));
    vhost.shows("q501", 0);
    let tap = Tap::before(&vhost.api_address());
    assert_eq!(items(&rows(&vhost.weir_through(&tap.address, ""))).len(), 502);
    let sent = tap.sent();
    let calls = (sent.matches("GET /api/").count(), sent.matches(" HTTP/1.1").count());
    assert_eq!(calls, (6, 6), "{sent}");
    assert!(tap.take_received() < 502 * 1000);

    // After the first the second page is shorter, and after the second it is gone.
    for doomed in ["q000", "q001"] {
        let url = format!("{}/api/queues/{}/{doomed}", vhost.variable("_API"), vhost.name);
        let tap = Tap::passing(&vhost.api_address(), move |request| {
            if request.contains("&page=2") {
                let login = request.lines().find_map(|it| it.strip_prefix("authorization: "));
                let delete =
                    ureq::http::Request::delete(&url).header("authorization", login.unwrap());
                assert!(http::send(delete.body(&[][..]).unwrap()).status().is_success());
            }
            true
        });
        let listed = vhost.weir_through(&tap.address, "").run("streams --json").exits(0).json();
        names[2..].iter().for_each(|name| _ = named(&listed["streams"], name));
    }
}

#[test]
fn the_next_look_waits_until_the_bytes_of_the_last_are_paid_for() {
    let vhost = Vhost::new(CURRENT);
    vhost.queue("jobs", json!({"note": "x".repeat(60_000)}));
    let tap = Tap::before(&vhost.api_address());
    let watch = "[watch]\ninterval = '100ms'\nage_bytes_per_second = '64KiB'";
    vhost.weir_through(&tap.address, watch).run("lag --for 2s");
    // A look takes almost a second's worth, and there is one at each end.
    assert!((120_000..270_000).contains(&tap.take_received()));
}

#[test]
fn routes_that_hang_cost_no_count_and_are_not_waited_for_in_each_round() {
    let vhost = Vhost::new(CURRENT);
    vhost.queue("jobs", leading_to("failed", None));
    vhost.publish("", "jobs", &numbered(4));
    vhost.shows("jobs", 4);
    vhost.reports("jobs", "/consumers", 0);
    let tap = Tap::passing(&vhost.api_address(), |request| !request.contains("/api/bindings"));
    let weir = vhost.weir_through(&tap.address, "[watch]\ninterval = '200ms'");
    let lag = weir.run("lag --json --for 1s --timeout 6s").exits(3);
    let lag = lag.complains("routes of dead letters cannot be read.*management API").json();
    assert_has(named(&lag["consumers"], "jobs"), json!({"messages": 4, "verdict": "stopped"}));
    assert_eq!(tap.sent().matches("/api/bindings").count(), 1);
    assert!(tap.sent().matches("/api/queues").count() > 1);
}
