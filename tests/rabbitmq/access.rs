//! Users, virtual hosts and TLS.

use serde_json::{Value, json};

use crate::support::bastion::with_private_names;
use crate::support::doctor::Doctor;
use crate::support::rabbitmq::{CURRENT, OLD, Vhost};
use crate::support::records::numbered;
use crate::support::service_variable;
use crate::support::weir::{Weir, named};
use crate::{fail, shop};

#[test]
fn a_user_is_told_what_is_closed_to_it_and_is_never_shown_an_empty_list() {
    for node in [CURRENT, OLD] {
        let vhost = shop(Vhost::new(node), json!({}), json!({}));
        fail(&vhost, &numbered(1));
        let user =
            |tags: &str| vhost.api("PUT", "users/%", json!({"password": "s3cret", "tags": tags}));
        let permit = |pattern: &str| {
            vhost.api(
                "PUT",
                "permissions/%/%",
                json!({"configure": pattern, "write": pattern, "read": pattern}),
            )
        };
        let weir = |password: &str, path: &str| {
            let login = format!("username = {:?}\npassword = {password:?}", vhost.name);
            Weir::connected_to(
                &(vhost.variable("") + path),
                &format!("management_url = {:?}\n{login}", vhost.variable("_API")),
            )
        };
        let (everywhere, within) =
            (weir("s3cret", ""), weir("s3cret", &format!("/{}", vhost.name)));
        user("");
        everywhere.run("lag").exits(1).complains("denies access to this user(?s:.*)monitoring");
        weir("wrong-s3cret", "").run("lag").exits(1).complains("rejected the login");
        user("management");
        everywhere.run("lag").exits(1).complains("can see no virtual host(?s:.*)set_permissions");
        within.run("lag").exits(1).complains("set_permissions");
        user("monitoring");
        everywhere.run("streams").exits(1).complains("can see no virtual host");
        weir("s3cret", "/typo").run("lag").complains("no virtual host \"typo\"");

        permit("^$");
        user("management");
        everywhere.run("lag").complains("cannot tell whether there are other virtual hosts");
        user("monitoring");
        everywhere.run("lag").complains(r"\A[^\n]*cannot see the queues of /[^\n]*\n\z");
        let streams = everywhere
            .run("streams --json")
            .exits(0)
            .complains("cannot see the queues of /")
            .json();
        assert_eq!(named(&streams["streams"], &format!("{}/failed", vhost.name))["messages"], 1);
        within
            .run("dlq redrive failed --execute")
            .exits(1)
            .complains(r"needs configure, write and read on weir\.redrive");
        assert_eq!(vhost.ready("failed"), 1);
        permit(r"^(weir\.redrive\..*|orders|failed)$");
        everywhere.run(&format!("dlq redrive {}/failed --execute", vhost.name)).exits(0);
        assert_eq!(vhost.drain("orders"), numbered(1));
        vhost.api("DELETE", "users/%", Value::Null);
    }
}

#[test]
fn tls_is_checked_for_the_api_and_for_amqp() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(2));
    let keys = service_variable("WEIR_TEST_RABBITMQ_CERTIFICATES");
    let weir = |api: &str, ca: &str| {
        let more = format!("management_url = {:?}\nca_file = '{keys}/{ca}'", vhost.variable(api));
        Weir::connected_to(&format!("{}/{}", vhost.variable("_TLS"), vhost.name), &more)
    };
    weir("_TLS_API", "other-ca.pem").run("lag").exits(1).complains("certificate");
    weir("_API", "other-ca.pem")
        .run("dlq redrive failed --execute")
        .exits(1)
        .complains("certificate");
    let redrive = "dlq redrive failed --execute --confirm orders";
    let behind_bastion = |api, ca| {
        let weir = weir(api, ca);
        let config = std::fs::read_to_string(weir.home().join("config.toml")).unwrap();
        weir.write_file("config.toml", config + "ssh = 'bastion'");
        with_private_names(weir)
    };
    behind_bastion("_API", "other-ca.pem").run(redrive).exits(1).complains("certificate");
    behind_bastion("_TLS_API", "ca.pem").run(&format!("{redrive} --limit 1")).exits(0);
    weir("_TLS_API", "ca.pem").run(redrive).exits(0);
    assert_eq!(vhost.drain("orders"), numbered(2));
}

#[test]
fn the_doctor_judges_the_patterns_that_it_may_see() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    let doctor = |tags: &str, write: &str| {
        vhost.api("PUT", "users/%", json!({"password": "s3cret", "tags": tags}));
        vhost.api(
            "PUT",
            "permissions/%/%",
            json!({"configure": ".*", "write": write, "read": ".*"}),
        );
        let more = format!(
            "management_url = {:?}\nusername = {:?}\npassword = 's3cret'",
            vhost.variable("_API"),
            vhost.name
        );
        Doctor::of(Weir::connected_to(&vhost.variable(""), &more).run("doctor --json"))
    };
    let member = doctor("management", ".*");
    member.allows("see alarms", "no").allows("redrive", "unknown");
    assert_eq!(member.step("sign-in")["text"], format!("AMQP accepted {0}, in {0}", vhost.name));
    doctor("administrator", "^$")
        .allows("see alarms", "yes")
        .allows("browse", "yes")
        .allows("redrive", "no");
    let narrow = doctor("administrator", "^orders");
    assert_eq!(
        narrow.allows("redrive", "partly").permission("redrive")["grant"],
        format!("rabbitmqctl set_permissions -p {0} {0} '.*' '.*' '.*'", vhost.name)
    );
    vhost.api("DELETE", "users/%", Value::Null);
}
