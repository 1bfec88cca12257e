//! Works out where OAUTHBEARER tokens come from, and the extensions that go with them.

use secrecy::SecretString;

use super::entries::{Entries, Entry};
use super::provider::{Provider, host_of, msk_region};
use crate::config::{Cloud, Connection, Secret};
use crate::model::Failure;
use crate::net;

const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const HANDLERS: [&str; 2] =
    ["sasl.login.callback.handler.class", "sasl.client.callback.handler.class"];

/// Each setting, with the names that it has in Java's files and among JAAS options.
const SYNONYMS: [(&str, &[&str]); 4] = [
    (ENDPOINT, &["oauth.token.endpoint.uri"]),
    (CLIENT_ID, &["sasl.oauthbearer.client.credentials.client.id", "clientId", "oauth.client.id"]),
    (
        CLIENT_SECRET,
        &[
            "sasl.oauthbearer.client.credentials.client.secret",
            "clientSecret",
            "oauth.client.secret",
        ],
    ),
    (SCOPE, &["scope", "oauth.scope"]),
];

pub struct Bearer {
    pub method: Method,
    pub extensions: Vec<(String, String)>,
}

pub enum Method {
    Msk(Iam),
    Google { principal: Option<String> },
    Entra { scope: String },
    Oidc(Oidc),
    Supplied(Secret),
}

pub struct Iam {
    pub region: Option<String>,
    pub profile: Option<String>,
    pub role: Option<String>,
    pub external_id: Option<String>,
}

pub struct Oidc {
    pub endpoint: reqwest::Url,
    pub client_id: String,
    pub client_secret: SecretString,
    pub scope: Option<String>,
}

pub fn has_endpoint(entries: &Entries) -> bool {
    entries.get(ENDPOINT).is_some()
}

/// The cloud whose callback handler a Java file names.
pub fn cloud_of_handler(entries: &mut Entries) -> Option<Cloud> {
    let mut cloud = None;
    for key in HANDLERS {
        let Some(entry) = entries.take(key) else { continue };
        match entry.value.rsplit('.').next().unwrap_or_default() {
            "IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler" => {
                cloud = Some(Cloud::Aws);
            }
            "GcpLoginCallbackHandler" => cloud = Some(Cloud::Google),
            "KafkaOAuth2AuthenticateCallbackHandler" => cloud = Some(Cloud::Azure),
            "OAuthBearerLoginCallbackHandler" | "JaasClientOauthLoginCallbackHandler" => {}
            _ => entries.ignore(key, &entry, "weir cannot run a Java class"),
        }
    }
    cloud
}

/// The options of a JAAS line, which count where no setting says otherwise.
pub struct Options<'a> {
    pub login: Option<(&'a super::jaas::Login, &'a Entry)>,
}

impl Options<'_> {
    fn get(&self, name: &str) -> Option<Entry> {
        let (login, line) = self.login?;
        Some(Entry::new(login.options.get(name)?, line.origin.clone()))
    }

    fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|entry| entry.value)
    }
}

pub fn convert(
    entries: &mut Entries,
    connection: &Connection,
    servers: &[String],
    cloud: Option<Cloud>,
    options: &Options,
) -> Result<Bearer, Failure> {
    for (key, synonyms) in SYNONYMS {
        let other = |name: &&str| entries.get(name).cloned().or_else(|| options.get(name));
        if let (None, Some(entry)) = (entries.get(key), synonyms.iter().find_map(other)) {
            entries.insert(key, entry);
        }
    }
    let settings = &connection.kafka;
    let first = servers.first().map_or("", String::as_str);
    let own_cloud = || {
        let provider = Provider::of(connection, servers)?;
        servers.iter().all(|server| provider.takes_tokens_at(server)).then_some(())?;
        Some(match provider {
            Provider::Msk => Cloud::Aws,
            Provider::Google => Cloud::Google,
            _ => Cloud::Azure,
        })
    };
    let cloud =
        settings.sign_in.or(cloud).or_else(|| own_cloud().filter(|_| !has_endpoint(entries)));
    let method = match (&settings.token, cloud) {
        (Some(token), _) => Method::Supplied(token.clone()),
        (_, Some(Cloud::Aws)) => Method::Msk(Iam {
            region: msk_region(first),
            profile: connection.aws.profile.clone().or_else(|| options.text("awsProfileName")),
            role: settings.role.clone().or_else(|| options.text("awsRoleArn")),
            external_id: options.text("awsRoleExternalId"),
        }),
        (_, Some(Cloud::Google)) => {
            Method::Google { principal: entries.take(super::sasl::USERNAME).map(|it| it.value) }
        }
        (_, Some(Cloud::Azure)) => {
            Method::Entra { scope: format!("https://{}/.default", host_of(first)) }
        }
        (None, None) => from_endpoint(entries)?,
    };
    Ok(Bearer { method, extensions: extensions(entries, options)? })
}

fn from_endpoint(entries: &mut Entries) -> Result<Method, Failure> {
    let endpoint = entries.take(ENDPOINT).ok_or_else(|| {
        Failure::usage("OAUTHBEARER needs a source of tokens")
            .then(format!("Set `token` or `sign_in` on the connection, or `{ENDPOINT}`."))
    })?;
    if let Some(path) = endpoint.value.strip_prefix("file:") {
        let path = Entry::new(path.strip_prefix("//").unwrap_or(path), endpoint.origin).path();
        return Ok(Method::Supplied(Secret::File(path)));
    }
    let mut required = |key| {
        let missing = || endpoint.blame(Failure::usage(format!("a token endpoint needs `{key}`")));
        entries.take(key).map(|entry| entry.value).ok_or_else(missing)
    };
    Ok(Method::Oidc(Oidc {
        client_id: required(CLIENT_ID)?,
        client_secret: required(CLIENT_SECRET)?.into(),
        endpoint: net::confidential_url(&endpoint.value).map_err(|it| endpoint.blame(it))?,
        scope: entries.take(SCOPE).map(|entry| entry.value),
    }))
}

fn extensions(entries: &mut Entries, options: &Options) -> Result<Vec<(String, String)>, Failure> {
    let (pairs, source): (Vec<_>, _) = match (entries.take(EXTENSIONS), options.login) {
        (Some(entry), _) => {
            let pairs = entry.value.split(',').filter(|pair| !pair.trim().is_empty());
            let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
            (
                pairs
                    .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
                    .collect(),
                entry,
            )
        }
        (None, Some((login, line))) => {
            let extension = |(name, value): (&String, &String)| {
                Some((name.strip_prefix("extension_")?.to_owned(), value.clone()))
            };
            (login.options.iter().filter_map(extension).collect(), line.clone())
        }
        (None, None) => return Ok(vec![]),
    };
    let is_valid = |(name, value): &(String, String)| {
        !matches!(&**name, "" | "auth")
            && name.chars().all(|c| c.is_ascii_alphabetic())
            && !value.is_empty()
            && value.chars().all(|c| c.is_ascii_graphic() || c == ' ')
    };
    match pairs.iter().all(is_valid) {
        true => Ok(pairs),
        false => Err(source.blame(
            Failure::usage("a SASL extension is not valid")
                .then("Write them like logicalCluster=lkc-1,identityPoolId=pool-1."),
        )),
    }
}
