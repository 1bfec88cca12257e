//! Works out where OAUTHBEARER tokens come from, and the extensions that go with them.

use super::builder::{Builder, Setting};
use super::jaas::{self, Line};
use super::keys::USERNAME;
use super::provider::{Provider, Target, host_of, msk_region};
use crate::broker::kafka::sign_in::{Iam, Method, Oidc, TokenSettings};
use crate::config::{Cloud, Secret};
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

pub fn has_endpoint(builder: &Builder) -> bool {
    builder.get(ENDPOINT).is_some()
}

/// The cloud whose callback handler a Java file names.
pub fn cloud_of_handler(builder: &mut Builder) -> Option<Cloud> {
    let mut cloud = None;
    for key in HANDLERS {
        let Some(setting) = builder.take(key) else { continue };
        match setting.value.rsplit('.').next().unwrap_or_default() {
            "IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler" => {
                cloud = Some(Cloud::Aws);
            }
            "GcpLoginCallbackHandler" => cloud = Some(Cloud::Google),
            "KafkaOAuth2AuthenticateCallbackHandler" => cloud = Some(Cloud::Azure),
            "OAuthBearerLoginCallbackHandler" | "JaasClientOauthLoginCallbackHandler" => {}
            _ => builder.ignore(key, &setting, "weir cannot run a Java class"),
        }
    }
    cloud
}

pub fn convert(
    builder: &mut Builder,
    target: &Target,
    cloud: Option<Cloud>,
    line: Option<&Line>,
) -> Result<TokenSettings, Failure> {
    for (key, synonyms) in SYNONYMS {
        let other = |name: &&str| builder.get(name).cloned().or_else(|| jaas::option(line, name));
        if let (None, Some(setting)) = (builder.get(key), synonyms.iter().find_map(other)) {
            builder.insert(key, setting);
        }
    }
    let Target { connection, config, servers, provider } = target;
    let first = servers.first().map_or("", String::as_str);
    let provider = provider.filter(|_| target.takes_tokens() && !has_endpoint(builder));
    let own_cloud = provider.map(|provider| match provider {
        Provider::Msk => Cloud::Aws,
        Provider::Google => Cloud::Google,
        _ => Cloud::Azure,
    });
    let option = |name| jaas::option(line, name).map(|setting| setting.value);
    let method = match (&config.token, config.sign_in.or(cloud).or(own_cloud)) {
        (Some(token), _) => Method::Supplied(token.clone()),
        (_, Some(Cloud::Aws)) => Method::Msk(Iam {
            region: msk_region(first),
            profile: connection.profile.clone().or_else(|| option("awsProfileName")),
            role: config.role.clone().or_else(|| option("awsRoleArn")),
            external_id: option("awsRoleExternalId"),
        }),
        (_, Some(Cloud::Google)) => {
            Method::Google { principal: builder.take(USERNAME).map(|it| it.value) }
        }
        (_, Some(Cloud::Azure)) => {
            Method::Entra { scope: format!("https://{}/.default", host_of(first)) }
        }
        (None, None) => from_endpoint(builder)?,
    };
    Ok(TokenSettings { method, extensions: extensions(builder, line)? })
}

fn from_endpoint(builder: &mut Builder) -> Result<Method, Failure> {
    let endpoint = builder.take(ENDPOINT).ok_or_else(|| {
        Failure::usage("OAUTHBEARER needs a source of tokens")
            .then(format!("Set `token` or `sign_in` on the connection, or `{ENDPOINT}`."))
    })?;
    if let Some(path) = endpoint.value.strip_prefix("file:") {
        let path = Setting::new(path.strip_prefix("//").unwrap_or(path), endpoint.origin).path();
        return Ok(Method::Supplied(Secret::File(path)));
    }
    let mut required = |key| {
        let missing = || endpoint.blame(Failure::usage(format!("a token endpoint needs `{key}`")));
        builder.take(key).map(|setting| setting.value).ok_or_else(missing)
    };
    Ok(Method::Oidc(Oidc {
        client_id: required(CLIENT_ID)?,
        client_secret: required(CLIENT_SECRET)?.into(),
        endpoint: net::confidential_url(&endpoint.value).map_err(|it| endpoint.blame(it))?,
        scope: builder.take(SCOPE).map(|setting| setting.value),
    }))
}

fn extensions(
    builder: &mut Builder,
    line: Option<&Line>,
) -> Result<Vec<(String, String)>, Failure> {
    let (pairs, source): (Vec<_>, _) = match (builder.take(EXTENSIONS), line) {
        (Some(setting), _) => {
            let pairs = setting.value.split(',').filter(|pair| !pair.trim().is_empty());
            let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
            let pairs = pairs.map(|(name, value)| (name.trim().into(), value.trim().into()));
            (pairs.collect(), setting)
        }
        (None, Some(Line { login, setting })) => {
            let extension = |(name, value): (&String, &String)| {
                Some((name.strip_prefix("extension_")?.to_owned(), value.clone()))
            };
            (login.options.iter().filter_map(extension).collect(), setting.clone())
        }
        (None, None) => return Ok(vec![]),
    };
    let is_valid = |(name, value): &(String, String)| {
        !matches!(&**name, "" | "auth")
            && name.chars().all(|c| c.is_ascii_alphabetic())
            && !value.is_empty()
            && value.chars().all(|c| c.is_ascii_graphic() || c == ' ')
    };
    if pairs.iter().all(is_valid) {
        return Ok(pairs);
    }
    let step = "Write them like logicalCluster=lkc-1,identityPoolId=pool-1.";
    Err(source.blame(Failure::usage("a SASL extension is not valid").then(step)))
}
