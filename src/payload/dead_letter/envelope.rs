//! Reads a home-made dead letter, which has its error in the body, by the names that are usual.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::DeadLetter;
use super::body::{Node, Payload};
use crate::model::{FieldPath, Header, PartitionId, Position};
use crate::text::human;

// Names are compared without case or punctuation. In each list the first that is present counts.
const ERROR: &str = "error exception err errors failure lasterror errorinfo errordetails cause";
const CLASS: &str = "errortype errorclass exceptiontype exceptionclass errorname errorcode";
const MESSAGE: &str = "errormessage exceptionmessage errormsg errorreason failurereason dlqreason \
                       deadletterreason reason";
const TRACE: &str = "stacktrace stack traceback errorstack trace";
const STREAM: &str = "originaltopic sourcetopic origintopic originalqueue sourcequeue \
                      originalstream sourcestream topic queue stream source origin";
const PARTITION: &str = "originalpartition sourcepartition partition";
const OFFSET: &str = "originaloffset sourceoffset offset";
const CONSUMER: &str = "consumergroup groupid consumer group";
const ATTEMPTS: &str = "attempts attempt attemptcount deliverycount";
const KEY: &str = "originalkey messagekey key";
const HEADERS: &str = "originalheaders headers";
/// Objects in which the facts may stand, in place of the top.
const GROUPS: &str = "metadata meta dlq deadletter context source origin";
/// What else an envelope says of a failure.
const OTHER: &str = "timestamp time ts at failedat failuretime errortime createdat originaltimestamp \
                     retries retrycount service host hostname encoding payloadencoding";
const PAYLOAD: &str = "payload body data value message event record msg content raw rawvalue \
                       rawmessage rawpayload failedmessage failedrecord";
/// In an object that is the error.
const INNER_CLASS: &str = "type class name kind errortype exceptionclass code";
const INNER_MESSAGE: &str = "message msg errormessage reason detail description";

/// A member with its name as it was written, and as it is compared.
#[derive(Clone)]
struct Member<'j> {
    name: String,
    plain: String,
    node: Node<'j>,
}

fn members(node: Node) -> Vec<Member> {
    let plain = |name: &str| name.replace(|it: char| !it.is_alphanumeric(), "").to_lowercase();
    let members = node.members().into_iter();
    members.map(|(name, node)| Member { plain: plain(&name), name, node }).collect()
}

fn is_among(names: &str, plain: &str) -> bool {
    names.split(' ').any(|name| name == plain)
}

fn named<'m, 'j>(members: &'m [Member<'j>], names: &'m str) -> impl Iterator<Item = Node<'j>> {
    let with_name = |name| members.iter().filter(move |it| it.plain == name);
    names.split(' ').flat_map(with_name).map(|it| it.node)
}

fn word(members: &[Member], names: &str) -> Option<String> {
    named(members, names).find_map(Node::word)
}

/// The failure that the body tells of, with no payload yet. `None` if it has no error.
pub fn failure(body: Node) -> Option<DeadLetter> {
    let top = members(body);
    let groups = named(&top, GROUPS).flat_map(members);
    let all = Vec::from_iter(top.iter().cloned().chain(groups));
    let error = named(&all, ERROR).map(|it| it.items().first().copied().unwrap_or(it));
    let error = Vec::from_iter(error);
    let inner = Vec::from_iter(error.iter().copied().flat_map(members));

    let mut texts = error.iter().filter_map(|it| it.word()).chain(word(&all, MESSAGE));
    let class = word(&inner, INNER_CLASS).or_else(|| word(&all, CLASS));
    let message = word(&inner, INNER_MESSAGE).or_else(|| texts.next());
    // As in {"error": "Timeout", "message": "no answer in 3 s"}.
    let more = texts.next().or_else(|| error_text(&top)?.node.word());
    let (error, message) = match (class, message, more) {
        (None, None, _) => return None,
        (None, Some(class), Some(message)) => (Some(class), Some(message)),
        (class, message, more) => (class, message.or(more)),
    };
    let number = |names| word(&all, names).and_then(|it| it.parse::<u64>().ok());
    Some(DeadLetter {
        convention: "envelope".into(),
        stream: word(&all, STREAM),
        partition: number(PARTITION).map(PartitionId::new),
        position: number(OFFSET).map(Position::counted),
        consumer: word(&all, CONSUMER),
        stack_trace: word(&inner, TRACE).or_else(|| word(&all, TRACE)),
        attempts: number(ATTEMPTS),
        error,
        message,
        ..DeadLetter::default()
    })
}

/// A `message` that is a sentence is about the error.
fn error_text<'m, 'j>(top: &'m [Member<'j>]) -> Option<&'m Member<'j>> {
    let is_sentence = |node: Node| !node.holds_json() && node.text().contains(' ');
    top.iter().find(|it| it.plain == "message" && is_sentence(it.node))
}

fn may_be_payload(member: &Member) -> bool {
    let stem = member.plain.trim_end_matches("base64").trim_end_matches("b64");
    let stem = stem.strip_prefix("original").unwrap_or(stem);
    is_among(PAYLOAD, stem) || member.plain == "original"
}

fn is_about_the_failure(member: &Member) -> bool {
    let lists = [ERROR, CLASS, MESSAGE, TRACE, STREAM, PARTITION, OFFSET, CONSUMER, ATTEMPTS];
    lists.iter().chain(&[KEY, HEADERS, GROUPS, OTHER]).any(|names| is_among(names, &member.plain))
}

/// Whether the body has a member by a name that payloads have.
pub fn has_payload_field(body: Node) -> bool {
    members(body).iter().any(|it| may_be_payload(it) && it.node.holds_json())
}

/// Where the payload is. `None` for a record that has only gained an error, and is its own payload.
/// An error is a clause on why that cannot be told.
pub fn payload_path(body: Node, names_origin: bool) -> Option<Result<FieldPath, String>> {
    let top = members(body);
    let sentence = error_text(&top).map(|it| &it.name);
    let rest = top.iter().filter(|it| Some(&it.name) != sentence && !is_about_the_failure(it));
    let (candidates, others): (Vec<_>, Vec<_>) = rest.partition(|it| may_be_payload(it));
    let unclear = |members: &[&Member]| {
        let paths = members.iter().map(|it| FieldPath::of_member(&it.name).to_string());
        let paths = paths.chain([FieldPath::default().to_string()]);
        Some(Err(format!("its payload may be any of {}", human::list(paths, 4))))
    };
    let [only] = candidates[..] else {
        let nested = others.into_iter().filter(|it| it.node.holds_json());
        let possible = Vec::from_iter(candidates.into_iter().chain(nested));
        return if possible.is_empty() && !names_origin { None } else { unclear(&possible) };
    };
    let inner = members(only.node);
    let is_whole_record = named(&inner, "value").next().is_some()
        && named(&inner, "topic offset headers key").next().is_some();
    let is_sure = names_origin || others.is_empty() || only.plain.starts_with("original");
    if is_whole_record || !is_sure {
        return unclear(&candidates);
    }

    let encoding = word(&top, "payloadencoding encoding").unwrap_or_default();
    let is_base64 = only.plain.ends_with("64") || encoding.eq_ignore_ascii_case("base64");
    let path = FieldPath { is_base64, ..FieldPath::of_member(&only.name) };
    let may_be_base64 = |text: String| BASE64_STANDARD.decode(text).is_ok();
    if !is_base64 && only.node.string().is_some_and(may_be_base64) {
        let decoded = FieldPath { is_base64: true, ..path.clone() };
        return Some(Err(format!("its payload may be {path} or {decoded}")));
    }
    Some(Ok(path))
}

/// The payload at `path`, with the key and the headers that stand beside it. The key of a payload
/// in base64 may be in base64 too, so there only `key` finds it.
pub fn payload(body: Node, path: &FieldPath, key: Option<&FieldPath>) -> Result<Payload, String> {
    let parent = FieldPath { steps: path.steps[..path.steps.len() - 1].to_vec(), is_base64: false };
    let beside = body.at(&parent).map(members).unwrap_or_default();
    let key = match key {
        Some(key) => body.at(key).map(|_| body.bytes_at(key)).transpose()?,
        None => word(&beside, KEY).filter(|_| !path.is_base64).map(Into::into),
    };
    let header = |(name, value): (String, Node)| Header {
        name: name.into(),
        value: Some(value.text().into()),
    };
    let headers = named(&beside, HEADERS).next().map(Node::members).unwrap_or_default();
    let headers = headers.into_iter().map(header).collect();
    Ok(Payload { path: path.clone(), key, value: body.bytes_at(path)?, headers })
}
