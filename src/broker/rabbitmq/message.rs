//! A delivery as a record, and as the copy that a redrive sends.

use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde_json::{Value, json};

use crate::model::{AMQP_DEATHS, AMQP_REASON, AMQP_SOURCE, Header, Name, provenance};

const DEATH: &str = "x-death";
const FIRST_EXCHANGE: &str = "weir-original-exchange";
const FIRST_USER: &str = "weir-original-user-id";

/// All of a delivery but its body.
pub struct Envelope {
    pub exchange: ShortString,
    pub routing_key: ShortString,
    pub properties: BasicProperties,
}

/// The latest entry of `x-death`, which is the one that put the message where it is.
pub struct Death(Value);

impl Death {
    pub fn queue(&self) -> Option<&str> {
        self.0["queue"].as_str()
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.0["time"].as_str()?.parse().ok()
    }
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
    fn table(&self) -> impl Iterator<Item = (&ShortString, &AMQPValue)> {
        self.properties.headers().iter().flat_map(FieldTable::inner)
    }

    fn header(&self, name: &str) -> Value {
        self.table()
            .find(|(own, _)| own.as_str() == name)
            .map_or(Value::Null, |(_, it)| decoded(it))
    }

    pub fn death(&self) -> Death {
        Death(self.header(DEATH).get_mut(0).map(Value::take).unwrap_or_default())
    }

    /// How often a quorum queue has had it back.
    pub fn returns(&self) -> u64 {
        self.header("x-delivery-count").as_u64().unwrap_or_default()
    }

    /// A message has no id of the broker's, so this is made of what a look at it cannot change.
    pub fn fingerprint(&self, death: &Death, body: &[u8]) -> String {
        let mut digest = openssl::sha::Sha256::new();
        let id = self.properties.message_id().as_ref().map_or("", ShortString::as_str);
        digest.update(format!("{id}\n{}\n{}\n", self.routing_key, death.0).as_bytes());
        digest.update(body);
        hex::encode(&digest.finish()[..8])
    }

    /// Its own, and after them its properties and what `x-death` means. `source` is weir's name
    /// for the queue in which it died.
    pub fn headers(&self, death: &Death, source: Option<Name>) -> Vec<Header> {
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
            (AMQP_SOURCE, source.map(|name| name.to_string())),
            (AMQP_REASON, death.0["reason"].as_str().map(str::to_owned)),
            (
                AMQP_DEATHS,
                death.0["count"]
                    .as_u64()
                    .map(|count| count.saturating_add(self.redrives()).to_string()),
            ),
        ];
        let own = self
            .table()
            .map(|(name, it)| Header { name: name.to_string().into(), value: bytes(it) });
        let added = added
            .into_iter()
            .filter_map(|(name, it)| Some(Header { name: name.into(), value: Some(it?.into()) }));
        own.chain(added).collect()
    }

    fn redrives(&self) -> u64 {
        self.header(provenance::ATTEMPT).as_str().and_then(|count| count.parse().ok()).unwrap_or(0)
    }

    /// The key and the properties with which it goes back. RabbitMQ 4 starts `x-death` anew for a
    /// message that a client publishes, so the count and the first exchange are kept beside it.
    pub fn for_redrive(
        &self,
        user: &str,
        signature: &[(&str, &str)],
    ) -> (ShortString, BasicProperties) {
        let (death, mut table) =
            (self.death().0, self.kept_headers(|name| !is_about_a_death(name)));
        let text = |text: &str| AMQPValue::LongString(text.into());
        let attempt = self.redrives().saturating_add(1).to_string();
        let own = signature.iter().copied().chain([(provenance::ATTEMPT, &*attempt)]);
        table.extend(own.map(|(name, value)| (name.into(), text(value))));
        if let Some(exchange) = death["exchange"].as_str() {
            table.entry(FIRST_EXCHANGE.into()).or_insert(text(exchange));
        }
        let key = death["routing-keys"][0].as_str().and_then(|key| ShortString::try_new(key).ok());
        (key.unwrap_or(self.routing_key.clone()), self.republished(user, table))
    }

    /// For going to the end of its own queue, where CC would send it to others too.
    pub fn for_rescue(&self, user: &str, id: &str) -> BasicProperties {
        let mut table = self.kept_headers(|name| !matches!(name, "CC" | "x-delivery-count"));
        table.insert(provenance::SOURCE.into(), AMQPValue::LongString(id.into()));
        self.republished(user, table)
    }

    fn kept_headers(&self, is_kept: impl Fn(&str) -> bool) -> BTreeMap<ShortString, AMQPValue> {
        self.table()
            .filter(|(name, _)| is_kept(name.as_str()))
            .map(|(name, it)| (name.clone(), it.clone()))
            .collect()
    }

    /// RabbitMQ refuses another user's `user_id`, and lapin cannot take a property away.
    fn republished(
        &self,
        user: &str,
        mut table: BTreeMap<ShortString, AMQPValue>,
    ) -> BasicProperties {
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
