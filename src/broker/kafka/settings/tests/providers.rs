use super::Home;
use crate::broker::kafka::sign_in::Method;

const MSK: &str = "b-1.a.kafka.eu-west-1.amazonaws.com";
const GOOGLE: &str = "bootstrap.a.europe-west1.managedkafka.p.cloud.goog";

/// The protocol, the mechanism and the source of any token.
async fn choice(url: &str, file: &str, config: &str) -> String {
    let read = Home::new().read(file, &format!("url = '{url}'\n{config}")).await;
    let (settings, tokens) = read.unwrap_or_else(|failure| panic!("{url}: {failure}"));
    let source = tokens.map(|tokens| match tokens.method {
        Method::Msk(iam) => format!("IAM in {:?} as {:?}", iam.region, iam.role),
        Method::Google { principal } => format!("Google as {principal:?}"),
        Method::Entra { scope } => scope,
        Method::Oidc(oidc) => format!("{} at {}", oidc.client_id, oidc.endpoint),
        Method::Supplied(secret) => secret.source(),
    });
    let parts = ["security.protocol", "sasl.mechanism"].map(|key| settings.get(key));
    Vec::from_iter(parts.into_iter().chain([source.as_deref()]).flatten()).join(" ")
}

#[tokio::test]
async fn a_url_alone_picks_a_token_only_for_the_providers_own_hosts_and_ports() {
    for (url, expected) in [
        (
            &*format!("kafka://{MSK}:9098"),
            r#"SASL_SSL OAUTHBEARER IAM in Some("eu-west-1") as None"#,
        ),
        (&format!("kafka://{MSK}:9092"), "PLAINTEXT"),
        (&format!("kafka://{MSK}:9098,elsewhere:9098"), "PLAINTEXT"),
        (&format!("kafka://me:pw@{MSK}:9096"), "SASL_SSL SCRAM-SHA-512"),
        (&format!("kafka://{GOOGLE}"), "SASL_SSL OAUTHBEARER Google as None"),
        (&format!("kafka://me@{GOOGLE}"), r#"SASL_SSL OAUTHBEARER Google as Some("me")"#),
        (&format!("kafka://me:pw@{GOOGLE}"), "SASL_SSL PLAIN"),
        ("eventhubs://shop", "SASL_SSL OAUTHBEARER https://shop.servicebus.windows.net/.default"),
    ] {
        assert_eq!(choice(url, "", "").await, expected, "{url}");
    }
    let stranger = Home::new().read("", "url = 'eventhubs://shop.example'").await;
    assert!(stranger.err().unwrap().contains("no Entra token to this host unless the config asks"));
}

#[tokio::test]
async fn a_file_or_the_config_picks_the_source_for_any_host() {
    let module = "sasl.jaas.config=a.OAuthBearerLoginModule required";
    for (file, config, expected) in [
        (
            "sasl.jaas.config=a.IAMLoginModule required awsRoleArn=r;",
            "",
            r#"IAM in None as Some("r")"#,
        ),
        (
            &format!("{module};\nsasl.login.callback.handler.class=a.GcpLoginCallbackHandler"),
            "",
            "Google as None",
        ),
        (
            &format!(
                "{module} oauth.client.id=me oauth.client.secret=s oauth.token.endpoint.uri=\"https://idp/t\";"
            ),
            "",
            "me at https://idp/t",
        ),
        ("sasl.oauthbearer.token.endpoint.url=file:///run/token", "", "/run/token"),
        (
            "sasl.jaas.config=a.PlainLoginModule required username=a password=b;",
            "token.env = 'T'",
            "the environment variable T",
        ),
        ("", "sign_in = 'Azure'", "https://broker/.default"),
    ] {
        assert_eq!(
            choice("kafka://broker", file, config).await,
            format!("SASL_SSL OAUTHBEARER {expected}")
        );
    }
}

#[tokio::test]
async fn msk_with_iam_is_reconnected_to_once_a_second_unless_the_user_says_otherwise() {
    let pause = async |port: u16, more: &str| {
        let config = format!("url = 'kafka://{MSK}:{port}'\n{more}");
        let (settings, _) = Home::new().read("", &config).await.unwrap();
        settings.get("reconnect.backoff.ms").map(str::to_owned)
    };
    assert_eq!(pause(9098, "").await.as_deref(), Some("1000"));
    assert_eq!(pause(9098, "properties.reconnect.backoff.max.ms = '500'").await, None);
    assert_eq!(pause(9092, "").await, None);
}
