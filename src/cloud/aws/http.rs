//! The SDK's HTTP client for a connection through a proxy. Its own cannot use SOCKS.

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;

use crate::model::Failure;
use crate::net::{self, Fetched, Network};

/// The largest answer is 10 MB of Kinesis records, in base64.
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
struct Connector(reqwest::Client);

pub fn client(network: &Network) -> Result<SharedHttpClient, Failure> {
    let client = network.http()?.build().map_err(|it| Failure::other(net::root_cause(&it)))?;
    let connector = SharedHttpConnector::new(Connector(client));
    Ok(http_client_fn(move |_, _| connector.clone()))
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().send(request))
    }
}

impl Connector {
    async fn send(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let invalid = |error: &str| ConnectorError::user(error.into());
        let method = request.method().parse().map_err(|_| invalid("the method is not valid"))?;
        let body = request.body().bytes().ok_or_else(|| invalid("the body is a stream"))?;
        let mut sent = self.0.request(method, request.uri()).body(body.to_vec());
        for (name, value) in request.headers() {
            sent = sent.header(name, value);
        }
        let fetched = net::fetch(sent, MAX_ANSWER_BYTES).await;
        let Fetched { status, headers, body } =
            fetched.map_err(|it| ConnectorError::io(it.into()))?;
        let mut response = HttpResponse::new(status.into(), body.into());
        *response.headers_mut() =
            headers.try_into().map_err(|_| invalid("a header is not text"))?;
        Ok(response)
    }
}
