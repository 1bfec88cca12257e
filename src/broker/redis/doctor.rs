//! `weir doctor` on Redis.

use std::time::Instant;

use async_trait::async_trait;
use futures::future::join_all;
use redis::{Cmd, Value, cmd};

use super::adapter::Redis;
use super::reply;
use crate::broker::Doctor;
use crate::model::{Allowed, Failure, FailureKind, Name, Permission, Step, StepKind};
use crate::net::Endpoint;

/// Commands, each with the ACL rule that allows it. `KEY` stands for a stream.
type Commands = &'static [(&'static str, &'static str)];

const READS: [(&str, Commands); 3] = [
    ("find streams", &[("+scan", "SCAN 0 COUNT 1")]),
    (
        "see groups and their lag",
        &[("+xinfo", "XINFO GROUPS KEY"), ("+xpending", "XPENDING KEY weir-acl-check")],
    ),
    (
        "read entries, and show lag in time",
        &[("+xrange", "XRANGE KEY 0-1 0-1"), ("+xrevrange", "XREVRANGE KEY 0-1 0-1")],
    ),
];

/// These are never sent. They are only named to `ACL DRYRUN`.
const WRITES: [(&str, Commands); 3] = [
    ("seek", &[("+eval", "EVAL x 1 KEY"), ("'+xgroup|setid'", "XGROUP SETID KEY g 0")]),
    (
        "claim and acknowledge",
        &[
            ("+eval", "EVAL x 1 KEY"),
            ("+xclaim", "XCLAIM KEY g c 0 0-1"),
            ("+xack", "XACK KEY g 0-1"),
        ],
    ),
    ("replay and redrive", &[("+xadd", "XADD KEY * f v")]),
];

#[async_trait]
impl Doctor for Redis {
    fn endpoints(&self) -> Vec<Endpoint> {
        self.nodes.seeds.iter().map(|seed| Endpoint::new(seed, self.tls.clone())).collect()
    }

    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        let primaries = match self.nodes.primaries(deadline).await {
            Ok(primaries) => primaries,
            Err(failure) => return vec![Step::failed(StepKind::SignIn, failure)],
        };
        let others = primaries.iter().filter(|it| !self.nodes.seeds.contains(it));
        let tried = others.map(async |address| {
            let answer = self.nodes.ask_at(address, cmd("HELLO"), deadline).await;
            Step::of(StepKind::Broker, answer.map(|_| format!("the primary {address} answered")))
        });
        let signed_in =
            Step::ok(StepKind::SignIn, format!("accepted as {}", self.nodes.username()));
        [signed_in].into_iter().chain(join_all(tried.collect::<Vec<_>>()).await).collect()
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        let keys = self.discovery.keys(deadline).await.ok();
        let key =
            keys.and_then(|keys| keys.names.first().cloned()).unwrap_or("weir-acl-check".into());
        let mut all = vec![];
        for (feature, commands) in READS {
            let sent =
                commands.iter().map(|(_, text)| (key.clone(), with_words(Cmd::new(), text, &key)));
            let answers = self.nodes.ask_all(sent.collect(), deadline).await;
            // Redis checks the ACL before it looks for the stream or the group.
            let failure = answers
                .into_iter()
                .filter_map(Result::err)
                .find(|it| it.kind != FailureKind::NotFound);
            all.push(Permission::tried(feature, self.grant(commands), failure.map_or(Ok(()), Err)));
        }
        for (feature, commands) in WRITES {
            let grant = self.grant(commands);
            all.push(match self.dry_run(commands, &key, deadline).await {
                Ok(None) => Permission::new(feature, Allowed::Yes, grant),
                Ok(Some(refusal)) => Permission::new(feature, Allowed::No, grant).because(refusal),
                Err(_) => Permission::new(feature, Allowed::Unknown, grant)
                    .because("asking needs Redis 7 and +acl|dryrun"),
            });
        }
        all
    }
}

impl Redis {
    fn grant(&self, commands: Commands) -> String {
        let rules = Vec::from_iter(commands.iter().map(|(rule, _)| *rule)).join(" ");
        format!("ACL SETUSER {} {rules}", self.nodes.username())
    }

    /// Redis's reason for refusing the first of the commands that it would refuse.
    async fn dry_run(
        &self,
        commands: Commands,
        key: &Name,
        deadline: Instant,
    ) -> Result<Option<String>, Failure> {
        for (_, text) in commands {
            let dry_run = cmd("ACL").arg("DRYRUN").arg(self.nodes.username()).to_owned();
            let answer = self.nodes.ask(key, with_words(dry_run, text, key), deadline).await?;
            if answer != Value::Okay {
                return Ok(Some(reply::text(&answer).unwrap_or_default()));
            }
        }
        Ok(None)
    }
}

fn with_words(mut command: Cmd, text: &str, key: &str) -> Cmd {
    for word in text.split(' ') {
        command.arg(if word == "KEY" { key } else { word });
    }
    command
}
