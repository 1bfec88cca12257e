//! A delivery as a record, and as the copy that a redrive sends.

use std::collections::BTreeMap;

use bytes::Bytes;
use lapin::BasicProperties;
use lapin::protocol::basic::{gen_properties, parse_properties};
use lapin::types::parsing::parse_short_string;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde_json::{Value, json};

use super::dead_letters::{DEATHS_HEADER, REASON_HEADER, SOURCE_HEADER};
use super::death::Death;
use super::routes::Routes;
use super::sender::run_of;
use crate::broker::HeldMessage;
use crate::model::{Failure, Header, provenance};

const DEATH: &str = "x-death";
/// A copy has its `x-death` under this name, since RabbitMQ would rewrite or act on the other.
const KEPT_DEATH: &str = "weir-death";
/// The queue in which a copy's original failed, and the one that the copy was sent to.
const FAILED_IN: &str = "weir-failed-in";
const MOVED_TO: &str = "weir-moved-to";
/// Spring AMQP's record of how a message had come to the queue in which it failed.
const SPRING_ROUTE: [&str; 2] = ["x-original-exchange", "x-original-routingKey"];
const FIRST_EXCHANGE: &str = "weir-original-exchange";
/// How a message had come to its queue before weir copied it to the end, by the default exchange.
const OWN_ROUTE: [&str; 2] = ["weir-exchange", "weir-routing-key"];
const FIRST_USER: &str = "weir-original-user-id";

type Table = BTreeMap<ShortString, AMQPValue>;

/// All of a delivery but its body.
pub struct Envelope {
    pub exchange: ShortString,
    pub routing_key: ShortString,
    pub properties: BasicProperties,
}

/// Where a message failed, as far as RabbitMQ and its routes tell.
pub struct Origin {
    pub queue: Option<String>,
    /// The `x-death` entry, which is empty unless the message died in that queue.
    pub death: Death,
    /// weir put the message where it is, and it has not failed since.
    is_moved: bool,
}

/// What a copy says of its redrive.
pub struct RedriveInfo<'a> {
    pub user: &'a str,
    pub failed_in: Option<&'a str>,
    pub target: &'a str,
    pub provenance: &'a [(&'a str, &'a str)],
}

fn decoded(value: &AMQPValue) -> Value {
    use AMQPValue::*;
    match value {
        Boolean(flag) => json!(flag),
        ShortShortInt(number) => json!(number),
        ShortShortUInt(number) => json!(number),
        ShortInt(number) => json!(number),
        ShortUInt(number) => json!(number),
        LongInt(number) => json!(number),
        LongUInt(number) => json!(number),
        LongLongInt(number) => json!(number),
        Float(number) => json!(number),
        Double(number) => json!(number),
        DecimalValue(number) => json!(format!("{}e-{}", number.value, number.scale)),
        ShortString(text) => json!(text.as_str()),
        LongString(text) => json!(String::from_utf8_lossy(text.as_bytes())),
        ByteArray(bytes) => json!(bytes.as_slice()),
        Timestamp(second) => match jiff::Timestamp::from_second(*second as i64) {
            Ok(time) => json!(time.to_string()),
            Err(_) => json!(second),
        },
        FieldArray(items) => items.as_slice().iter().map(decoded).collect(),
        FieldTable(table) => {
            table.inner().iter().map(|(name, it)| (name.to_string(), decoded(it))).collect()
        }
        Void => Value::Null,
    }
}

fn bytes(value: &AMQPValue) -> Option<Bytes> {
    match value {
        AMQPValue::LongString(text) => Some(Bytes::copy_from_slice(text.as_bytes())),
        AMQPValue::ByteArray(bytes) => Some(Bytes::copy_from_slice(bytes.as_slice())),
        value => match decoded(value) {
            Value::Null => None,
            Value::String(text) => Some(text.into()),
            other => Some(other.to_string().into()),
        },
    }
}

impl Envelope {
    pub fn new(
        exchange: ShortString,
        routing_key: ShortString,
        properties: BasicProperties,
    ) -> Self {
        let mut envelope = Self { exchange, routing_key, properties };
        let route =
            OWN_ROUTE.map(|name| envelope.text(name).and_then(|it| ShortString::try_new(it).ok()));
        if let [Some(exchange), Some(routing_key)] = route
            && envelope.exchange.as_str().is_empty()
        {
            (envelope.exchange, envelope.routing_key) = (exchange, routing_key);
        }
        envelope
    }

    /// Its exchange, routing key and properties, each as AMQP sends it.
    pub fn to_bytes(&self) -> Result<Bytes, Failure> {
        let route = [&self.exchange, &self.routing_key].map(|it| it.as_str().as_bytes());
        let route = route.map(|text| [&[text.len() as u8], text].concat()).concat();
        let properties = gen_properties(&self.properties)(Vec::new().into());
        let properties = properties
            .map_err(|error| Failure::other(format!("its properties cannot be saved: {error}")))?;
        Ok([route, properties.write].concat().into())
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (rest, exchange) = parse_short_string(bytes).ok()?;
        let (rest, routing_key) = parse_short_string(rest).ok()?;
        Some(Self { exchange, routing_key, properties: parse_properties(rest).ok()?.1 })
    }

    fn table(&self) -> impl Iterator<Item = (&ShortString, &AMQPValue)> {
        self.properties.headers().iter().flat_map(FieldTable::inner)
    }

    fn raw_header(&self, name: &str) -> Option<&AMQPValue> {
        self.properties.headers().as_ref()?.inner().get(name)
    }

    fn header(&self, name: &str) -> Value {
        self.raw_header(name).map_or(Value::Null, decoded)
    }

    fn text(&self, name: &str) -> Option<String> {
        self.header(name).as_str().map(str::to_owned)
    }

    /// Where this message, which is now in `queue`, failed.
    pub fn origin(&self, vhost: &str, queue: &str, routes: &Routes) -> Origin {
        let own = self.header(DEATH);
        let is_moved = own.is_null() && self.header(MOVED_TO) == queue;
        let death =
            Death::latest_failure(&if own.is_null() { self.header(KEPT_DEATH) } else { own });
        let by_route = || {
            let [exchange, key] = SPRING_ROUTE.map(|name| self.text(name));
            // A redrive's own exchange led to one queue, and is gone by now.
            if run_of(exchange.as_ref()?).is_some() {
                return self.text(MOVED_TO);
            }
            routes.only_queue(vhost, &exchange?, &key?).map(str::to_owned)
        };
        let named = if is_moved { self.text(FAILED_IN) } else { by_route() };
        let was_rejected = matches!(death.reason(), Some("rejected" | "delivery_limit"));
        match named {
            Some(queue) if Some(&*queue) != death.queue() && (is_moved || !was_rejected) => {
                Origin { queue: Some(queue), death: Death::default(), is_moved }
            }
            _ => Origin { queue: death.queue().map(str::to_owned), death, is_moved },
        }
    }

    /// How often a quorum queue has had it back.
    pub fn returns(&self) -> u64 {
        self.header("x-delivery-count").as_u64().unwrap_or_default()
    }

    /// A message has no id of the broker's, so this is made of what receiving it cannot change.
    pub fn fingerprint(&self, body: &[u8]) -> String {
        let mut digest = openssl::sha::Sha256::new();
        let id = self.properties.message_id().as_ref().map_or("", ShortString::as_str);
        let death = &self.header(DEATH)[0];
        digest.update(format!("{id}\n{}\n{death}\n", self.routing_key).as_bytes());
        digest.update(body);
        hex::encode(&digest.finish()[..8])
    }

    /// The record's headers: the message's own, then its properties and its origin. `prefix` makes
    /// a queue's name its title.
    pub fn headers(&self, origin: &Origin, prefix: &str) -> Vec<Header> {
        let earlier = self.attempt(origin) - 1;
        let properties = &self.properties;
        let text = |value: &Option<ShortString>| value.as_ref().map(ToString::to_string);
        let added = [
            ("amqp:exchange", Some(self.exchange.to_string())),
            ("amqp:routing-key", Some(self.routing_key.to_string())),
            ("amqp:message-id", text(properties.message_id())),
            ("amqp:correlation-id", text(properties.correlation_id())),
            ("amqp:content-type", text(properties.content_type())),
            ("amqp:type", text(properties.kind())),
            ("amqp:app-id", text(properties.app_id())),
            ("amqp:timestamp", properties.timestamp().map(|time| time.to_string())),
            (SOURCE_HEADER, origin.queue.as_ref().map(|name| format!("{prefix}{name}"))),
            (REASON_HEADER, origin.death.reason().map(str::to_owned)),
            (DEATHS_HEADER, origin.death.count().map(|it| it.saturating_add(earlier).to_string())),
        ];
        let own = self.table().map(|(name, it)| (name.to_string().into(), bytes(it)));
        let added =
            added.into_iter().filter_map(|(name, it)| Some((name.into(), Some(it?.into()))));
        own.chain(added).map(|(name, value)| Header { name, value }).collect()
    }

    /// The number of its next redrive. Moving it on without a new failure is the same one.
    fn attempt(&self, origin: &Origin) -> u64 {
        let made: u64 = self.text(provenance::ATTEMPT).and_then(|it| it.parse().ok()).unwrap_or(0);
        made.saturating_add(u64::from(!origin.is_moved)).max(1)
    }

    /// The key and the properties of its copy. RabbitMQ 4 starts `x-death` anew for a message that
    /// a client publishes, so all that it said is kept beside it.
    pub fn for_redrive(
        &self,
        origin: &Origin,
        info: &RedriveInfo,
        message: &HeldMessage,
    ) -> (ShortString, BasicProperties) {
        let is_own =
            |name: &str| is_about_a_death(name) || name == FAILED_IN || OWN_ROUTE.contains(&name);
        let mut table = self.kept_headers(|name| message.keeps(name.as_bytes()) && !is_own(name));
        for Header { name, value } in &message.added {
            let name = String::from_utf8_lossy(name);
            let value = value
                .as_ref()
                .map_or(AMQPValue::Void, |it| AMQPValue::LongString(it.to_vec().into()));
            table.extend((!is_own(&name)).then(|| (ShortString::truncated(&*name), value)));
        }
        table.extend(self.raw_header(DEATH).map(|list| (KEPT_DEATH.into(), list.clone())));
        let text = |text: &str| AMQPValue::LongString(text.into());
        let attempt = self.attempt(origin).to_string();
        let own = [(provenance::ATTEMPT, &*attempt), (MOVED_TO, info.target)];
        let own = own.into_iter().chain(info.failed_in.map(|queue| (FAILED_IN, queue)));
        let own = own.chain(info.provenance.iter().copied());
        table.extend(own.map(|(name, value)| (name.into(), text(value))));
        let [exchange, key] = SPRING_ROUTE.map(|name| self.text(name));
        if let Some(exchange) = origin.death.exchange().or(exchange.as_deref()) {
            table.entry(FIRST_EXCHANGE.into()).or_insert(text(exchange));
        }
        let key = origin.death.routing_key().or(key.as_deref());
        let key = key.and_then(|key| ShortString::try_new(key).ok());
        (key.unwrap_or(self.routing_key.clone()), self.republished(info.user, table))
    }

    /// The properties of a copy for the end of its own queue. CC would send it to others too.
    pub fn for_own_queue(&self, user: &str, id: &str) -> BasicProperties {
        let mut table = self
            .kept_headers(|name| !matches!(name, "CC" | "x-delivery-count" | "x-acquired-count"));
        let route =
            [&self.exchange, &self.routing_key].map(|it| AMQPValue::LongString(it.as_str().into()));
        table.extend(OWN_ROUTE.map(Into::into).into_iter().zip(route));
        table.insert(provenance::SOURCE.into(), AMQPValue::LongString(id.into()));
        self.republished(user, table)
    }

    fn kept_headers(&self, is_kept: impl Fn(&str) -> bool) -> Table {
        let kept = self.table().filter(|(name, _)| is_kept(name.as_str()));
        kept.map(|(name, it)| (name.clone(), it.clone())).collect()
    }

    /// RabbitMQ refuses another user's `user_id`, and lapin cannot take a property away.
    fn republished(&self, user: &str, mut table: Table) -> BasicProperties {
        let old = &self.properties;
        let Some(other) = old.user_id().as_ref().filter(|id| id.as_str() != user) else {
            return old.clone().with_headers(table.into());
        };
        table.insert(FIRST_USER.into(), AMQPValue::LongString(other.as_str().into()));
        let mut new = BasicProperties::default().with_headers(table.into());
        macro_rules! copy {
            ($($get:ident $set:ident),*) => {
                $(if let Some(value) = old.$get() { new = new.$set(value.to_owned()); })*
            };
        }
        copy!(
            content_type with_content_type, content_encoding with_content_encoding,
            delivery_mode with_delivery_mode, priority with_priority, correlation_id with_correlation_id,
            reply_to with_reply_to, expiration with_expiration, message_id with_message_id,
            timestamp with_timestamp, kind with_type, app_id with_app_id, cluster_id with_cluster_id
        );
        new
    }
}

fn is_about_a_death(header: &str) -> bool {
    matches!(header, DEATH | "x-delivery-count" | "x-acquired-count")
        || header.starts_with("x-first-death-")
        || header.starts_with("x-last-death-")
}
