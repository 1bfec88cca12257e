//! Which of weir's features the ACLs allow, and the grant for each that they do not.

use std::time::Instant;

use futures::future::try_join_all;

use super::acls::Hidden;
use super::adapter::Kafka;
use super::admin::{Authorized, Error, Operation};
use super::settings::Provider;
use crate::model::{Allowed, Name, Permission};
use crate::net::partway_to;
use crate::text::{human, shell};

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// What an ACL is about. Topics, groups and transactional ids are all of their kind.
#[derive(Clone, Copy)]
enum Resource {
    Topics,
    OffsetsTopic,
    Groups,
    Transactions,
    Cluster,
}

impl Kafka {
    pub(super) async fn check_permissions(&self, deadline: Instant) -> Vec<Permission> {
        use Operation::{Alter, Describe, DescribeConfigs, Read, Write};
        use Resource::{Cluster, Groups, OffsetsTopic, Topics, Transactions};
        if self.is_event_hubs() {
            return event_hubs();
        }
        let admin = &self.admin;
        let metadata = self.metadata_of(Some(&[]), deadline).await.unwrap_or_default();
        let broker = metadata.any_broker().unwrap_or_default();
        // A broker that hangs must not take the time of the calls after these.
        let sooner = partway_to(deadline, 2);
        let groups = metadata.brokers.iter().map(|it| admin.group_operations(it.id, sooner));
        let (topics, groups, cluster, settings, transactions) = tokio::join!(
            admin.topic_operations(broker, sooner),
            try_join_all(groups.collect::<Vec<_>>()),
            admin.log_directories(broker, false, sooner),
            admin.broker_settings(broker, &["offsets.retention.minutes"], sooner),
            admin.may_describe_any_transaction(broker, sooner),
        );
        let groups = groups.map(|each| each.concat());
        let hidden = Hidden::find(admin, broker, false, deadline).await;
        let (offsets, topics) = match topics {
            Ok(all) => {
                let (own, others) =
                    all.into_iter().partition::<Vec<_>, _>(|(name, _)| name.starts_with("__"));
                (Ok(own.into_iter().find(|(name, _)| name == OFFSETS_TOPIC)), Ok(others))
            }
            Err(error) => (Err(error.clone()), Err(error)),
        };
        let hides = |which: fn(&Hidden) -> bool| hidden.as_ref().map(which).map_err(Clone::clone);
        let (hides_topics, hides_groups) = (hides(|it| it.topics), hides(|it| it.groups));
        let on_topics = |operation| on_each(&topics, operation, "topic", &hides_topics);
        let on_groups = |operation| on_each(&groups, operation, "group", &hides_groups);
        let past_commits = offsets.and_then(|found| match (found, hides_topics.clone()?) {
            (Some((_, Some(operations))), _) => Ok(is_allowed(operations.has(Read))),
            (None, true) => Ok(is_allowed(false)),
            (None, false) => Ok(unknown(format!("there is no {OFFSETS_TOPIC} yet"))),
            (Some(_), _) => Ok(unknown(UNTOLD)),
        });
        let transactions = transactions.map(|all| {
            if all {
                is_allowed(true)
            } else {
                unknown("no ACL allows it for all transactional ids")
            }
        });
        let checks = [
            ("see topics", Topics, Describe, on_topics(Describe)),
            ("see groups and their lag", Groups, Describe, on_groups(Describe)),
            (
                "see retention, and when data will be lost",
                Topics,
                DescribeConfigs,
                on_topics(DescribeConfigs),
            ),
            ("read records, and show lag in time", Topics, Read, on_topics(Read)),
            ("see past commits, which date a cause", OffsetsTopic, Read, past_commits),
            ("see disks and the quorum", Cluster, Describe, answered(cluster)),
            ("see when commits expire", Cluster, DescribeConfigs, answered(settings)),
            ("name an open transaction", Transactions, Describe, transactions),
            ("seek", Groups, Read, on_groups(Read)),
            ("replay and redrive", Topics, Write, on_topics(Write)),
            ("add partitions", Topics, Alter, on_topics(Alter)),
        ];
        Vec::from_iter(checks.map(|(feature, resource, operation, answer)| {
            let (allowed, detail) =
                answer.unwrap_or_else(|error| unknown(self.settings.redact(&error.to_string())));
            Permission {
                detail,
                ..Permission::new(feature, allowed, self.grant(resource, operation))
            }
        }))
    }

    fn grant(&self, resource: Resource, operation: Operation) -> String {
        let is_iam =
            self.settings.provider == Some(Provider::Msk) && self.settings.sign_in.is_some();
        if is_iam {
            return iam_grant(resource, operation);
        }
        let has_login = ["sasl.mechanism", "ssl.certificate.pem"]
            .iter()
            .any(|it| self.settings.get(it).is_some());
        // An API key of Confluent Cloud belongs to an account with another name.
        let user = self.username().filter(|_| self.settings.provider != Some(Provider::Confluent));
        let principal =
            format!("User:{}", user.unwrap_or(if has_login { "NAME" } else { "ANONYMOUS" }));
        let resource: &[&str] = match resource {
            Resource::Topics => &["--topic", "*"],
            Resource::OffsetsTopic => &["--topic", OFFSETS_TOPIC],
            Resource::Groups => &["--group", "*"],
            Resource::Transactions => &["--transactional-id", "*"],
            Resource::Cluster => &["--cluster"],
        };
        let (server, operation) =
            (self.settings.servers().next().unwrap_or_default(), operation.to_string());
        let tool = [
            "kafka-acls.sh",
            "--bootstrap-server",
            &server,
            "--command-config",
            "admin.properties",
        ];
        let acl = ["--add", "--allow-principal", &principal, "--operation", &operation];
        shell::join(tool.into_iter().chain(acl).chain(resource.iter().copied()))
    }
}

/// Whether it is allowed, and a clause on why.
type Answer = (Allowed, Option<String>);

const UNTOLD: &str = "the broker does not say";

fn is_allowed(is_allowed: bool) -> Answer {
    (if is_allowed { Allowed::Yes } else { Allowed::No }, None)
}

fn unknown(why: impl Into<String>) -> Answer {
    (Allowed::Unknown, Some(why.into()))
}

fn answered<T>(outcome: Result<T, Error>) -> Result<Answer, Error> {
    match outcome {
        Err(error) if !error.is_denial() => Err(error),
        outcome => Ok(is_allowed(outcome.is_ok())),
    }
}

/// `hides` is whether ACLs may keep others of this kind out of the list.
fn on_each(
    listed: &Result<Authorized, Error>,
    operation: Operation,
    noun: &str,
    hides: &Result<bool, Error>,
) -> Result<Answer, Error> {
    let (listed, hides) = (listed.as_ref().map_err(Clone::clone)?, hides.clone()?);
    let is_describe = matches!(operation, Operation::Describe);
    if is_describe && !hides && listed.iter().all(|(_, it)| it.is_none_or(|it| it.has(operation))) {
        return Ok(is_allowed(true));
    }
    if listed.is_empty() {
        let none = format!("it can see no {noun}");
        return Ok(if hides {
            (Allowed::No, Some(none))
        } else {
            unknown(format!("there is no {noun} yet"))
        });
    }
    let Some(known) =
        listed.iter().map(|(name, it)| Some((name, (*it)?))).collect::<Option<Vec<_>>>()
    else {
        return Ok(unknown(UNTOLD));
    };
    let denied: Vec<&Name> =
        known.iter().filter(|(_, it)| !it.has(operation)).map(|(name, _)| *name).collect();
    let (all, allowed) = (human::counted(known.len(), noun), known.len() - denied.len());
    Ok(match (allowed, &denied[..]) {
        (0, _) => is_allowed(false),
        (_, []) if hides => {
            (Allowed::Partly, Some(format!("the {all} that it can see; ACLs may hide others")))
        }
        (_, []) => is_allowed(true),
        _ => (Allowed::Partly, Some(format!("{allowed} of {all}; not {}", human::list(denied, 3)))),
    })
}

fn iam_grant(resource: Resource, operation: Operation) -> String {
    let (action, on) = match (resource, operation) {
        (Resource::Topics, Operation::Describe) => ("DescribeTopic", "the topics"),
        (Resource::Topics, Operation::DescribeConfigs) => {
            ("DescribeTopicDynamicConfiguration", "the topics")
        }
        (Resource::Topics, Operation::Read) => ("ReadData", "the topics"),
        (Resource::Topics, Operation::Write) => ("WriteData", "the target topic"),
        (Resource::Topics, Operation::Alter) => ("AlterTopic", "the topic"),
        (Resource::OffsetsTopic, _) => ("ReadData", OFFSETS_TOPIC),
        (Resource::Groups, Operation::Describe) => ("DescribeGroup", "the groups"),
        (Resource::Groups, _) => ("AlterGroup", "the group"),
        (Resource::Transactions, _) => ("DescribeTransactionalId", "the transactional ids"),
        (Resource::Cluster, Operation::Describe) => ("DescribeCluster", "the cluster"),
        (Resource::Cluster, _) => ("DescribeClusterDynamicConfiguration", "the cluster"),
    };
    format!("In the IAM policy, allow kafka-cluster:{action} on {on}.")
}

fn event_hubs() -> Vec<Permission> {
    let untold = |feature, grant| {
        Permission::new(feature, Allowed::Unknown, grant).because("Event Hubs does not say")
    };
    vec![
        untold(
            "read events, and seek",
            "The role Azure Event Hubs Data Receiver, or a policy with Listen.",
        ),
        untold(
            "replay and redrive",
            "The role Azure Event Hubs Data Sender, or a policy with Send.",
        ),
    ]
}
