//! AWS Glue Schema Registry. Its one call is signed here, since its SDK is larger than all of weir.

use std::time::{Duration, SystemTime};

use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_types::SdkConfig;
use serde::Deserialize;

use super::lookup::{Lookup, LookupError, MAX_ANSWER_BYTES};
use crate::cloud::aws::{Account, credentials_failure};
use crate::config::{Cloud, Connection};
use crate::model::{Failure, SchemaId, SchemaLanguage, SchemaSource};
use crate::net::{self, Fetched, Network};

const HEADERS: [(&str, &str); 2] =
    [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", "AWSGlue.GetSchemaVersion")];

pub struct Glue {
    http: reqwest::Client,
    config: SdkConfig,
    region: String,
    endpoint: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Answer {
    schema_definition: Option<String>,
    data_format: String,
    #[serde(rename = "__type")]
    error: String,
}

impl Glue {
    /// `region` is that of a `glue://` URL, if the connection has one.
    pub async fn open(
        connection: &Connection,
        network: &Network,
        region: Option<&str>,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let is_set = |name| std::env::var_os(name).is_some();
        let has_variable = ["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE"].iter().any(is_set);
        let profile = connection.profile.as_deref();
        let account = match region {
            Some(region) => {
                Account::open("glue", Some(region).filter(|name| !name.is_empty()), profile).await?
            }
            None if connection.url.cloud() == Some(Cloud::Aws) => {
                Account::of(connection, network).await?
            }
            // Without a sign of AWS, a stray byte must not start a search for credentials.
            None if profile.is_some() || has_variable => {
                Account::open("glue", None, profile).await?
            }
            None => return Err(Failure::usage("it is Glue's; give --registry glue://REGION")),
        };
        let endpoint = account.endpoint_url("Glue")?;
        let (config, region) = (account.config("glue")?, account.region);
        let http = network.http()?.timeout(timeout).build().map_err(|error| {
            Failure::other(format!("Glue's HTTP client could not start: {error}")).caused_by(&error)
        })?;
        Ok(Self { http, config, region, endpoint })
    }

    pub async fn schema(&self, id: SchemaId) -> Lookup<SchemaSource> {
        let body = serde_json::json!({ "SchemaVersionId": id.to_string() }).to_string();
        let headers = self.signed_headers(&body).await;
        let mut request = self.http.post(&self.endpoint).body(body);
        for (name, value) in headers.map_err(|failure| LookupError::Outage(failure.cause))? {
            request = request.header(name, value);
        }
        let fetched = net::fetch(request, MAX_ANSWER_BYTES).await;
        let Fetched { status, body, .. } =
            fetched.map_err(|error| LookupError::of_fetch(error, "Glue"))?;
        let answer: Answer = serde_json::from_slice(&body).unwrap_or_default();
        let language = match answer.data_format.as_str() {
            "AVRO" => SchemaLanguage::Avro,
            "PROTOBUF" => SchemaLanguage::Protobuf,
            _ => SchemaLanguage::Json,
        };
        let failed = || format!("glue:GetSchemaVersion failed {}", answer.error).trim_end().into();
        match answer.schema_definition {
            Some(text) => Ok(SchemaSource { language, text, references: vec![] }),
            None if answer.error.contains("EntityNotFound") => Err(LookupError::NotFound),
            None if answer.error.contains("AccessDenied") => {
                Err(LookupError::Outage("glue:GetSchemaVersion was denied".to_owned()))
            }
            None if status.is_server_error() || answer.error.contains("Throttling") => {
                Err(LookupError::Busy(failed(), None))
            }
            None => Err(LookupError::Outage(failed())),
        }
    }

    async fn signed_headers(&self, body: &str) -> Result<Vec<(String, String)>, Failure> {
        let unsigned = || Failure::other("the request to Glue could not be signed");
        let provider = self.config.credentials_provider().ok_or_else(unsigned)?;
        let credentials = provider.provide_credentials().await;
        let identity = credentials.map_err(|error| credentials_failure(&error))?.into();
        let parameters =
            SigningParams::builder().identity(&identity).region(&self.region).name("glue");
        let parameters = parameters.time(SystemTime::now()).settings(SigningSettings::default());
        let parameters = parameters.build().map_err(|_| unsigned())?.into();
        let body = SignableBody::Bytes(body.as_bytes());
        let request = SignableRequest::new("POST", &self.endpoint, HEADERS.into_iter(), body);
        let signed = request.and_then(|it| sign(it, &parameters)).map_err(|_| unsigned())?;
        let headers = HEADERS.into_iter().chain(signed.output().headers());
        Ok(headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}
