//! The connections beneath the SDK.
//!
//! The SDK's own client cannot be told which key exchange to offer, and with ring it offers P-384, which is a third of
//! a cold start. It also does not try again after some HTTP/2 failures, so this one speaks HTTP/1.1.

use std::{
    collections::HashMap,
    fmt,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use aws_smithy_runtime_api::client::{
    http::{
        HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connect, HttpConnector as Tcp, capture_connection},
    },
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::{
        CryptoProvider,
        ring::kx_group::{SECP256R1, SECP384R1, X25519},
    },
};
use signfor_model::{Fault, locked};
use tokio::time::timeout;
use tower::{ServiceExt, service_fn};

const CONNECT: Duration = Duration::from_millis(3_100);
/// A connection can die while Lambda has the process frozen, and nothing tells us. The clock runs on through a freeze.
/// S3 is reported to close an idle connection after about 20 s, and DynamoDB after 60.
pub const LONGEST_IDLE: Duration = Duration::from_secs(10);

struct Pool<C> {
    connector: C,
    client: Mutex<Client<C, SdkBody>>,
    read: Option<Duration>,
    /// How often any pool has lost a connection, and what that count was when this one was last emptied.
    losses: Arc<AtomicU64>,
    losses_seen: AtomicU64,
}

fn empty_client<C: Connect + Clone>(connector: &C) -> Client<C, SdkBody> {
    let mut builder = Client::builder(TokioExecutor::new());
    builder
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(LONGEST_IDLE)
        .build(connector.clone())
}

impl<C: Connect + Clone> Pool<C> {
    /// When one idle connection has died, the others have most likely died with it, and would each use up a retry.
    fn client(&self) -> Client<C, SdkBody> {
        let mut client = locked(&self.client);
        let losses = self.losses.load(Ordering::Relaxed);
        if self.losses_seen.swap(losses, Ordering::Relaxed) != losses {
            *client = empty_client(&self.connector);
        }
        client.clone()
    }
}

/// ring, with its cheapest key exchange first.
pub fn cryptography() -> CryptoProvider {
    #[expect(
        deprecated,
        reason = "the alternative, aws-lc, adds about 45 ms to every cold start"
    )]
    let ring = rustls::crypto::ring::default_provider();
    CryptoProvider {
        kx_groups: vec![X25519, SECP256R1, SECP384R1],
        ..ring
    }
}

/// The system's roots, or those that `SSL_CERT_FILE` names.
static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

pub(crate) fn tls_config() -> Result<ClientConfig, Fault> {
    Ok(
        ClientConfig::builder_with_provider(Arc::new(cryptography()))
            .with_safe_default_protocol_versions()
            .map_err(|_| Fault::new("start-up", "TLS has no usable protocol version"))?
            .with_root_certificates(ROOTS.clone())
            .with_no_client_auth(),
    )
}

/// Services with the same timeouts share a pool.
pub fn https_client() -> Result<SharedHttpClient, Fault> {
    let tls = tls_config()?;
    let mut tcp = Tcp::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let https = HttpsConnector::from((tcp, tls));
    let pools = Mutex::new(HashMap::new());
    let losses = Arc::new(AtomicU64::new(0));
    Ok(http_client_fn(move |settings, _| {
        let connect = settings.connect_timeout().unwrap_or(CONNECT);
        let read = settings.read_timeout();
        locked(&pools)
            .entry((connect, read))
            .or_insert_with(|| pool(https.clone(), connect, read, &losses))
            .clone()
    }))
}

/// `connect` covers the handshake too, and `read` lasts until an answer's headers.
fn pool(
    https: HttpsConnector<Tcp>,
    connect: Duration,
    read: Option<Duration>,
    losses: &Arc<AtomicU64>,
) -> SharedHttpConnector {
    let connector = service_fn(move |uri| {
        let connecting = timeout(connect, https.clone().oneshot(uri));
        Box::pin(async { connecting.await? })
    });
    let client = Mutex::new(empty_client(&connector));
    SharedHttpConnector::new(Pool {
        connector,
        client,
        read,
        losses: losses.clone(),
        losses_seen: AtomicU64::new(0),
    })
}

/// Counts a loss when a call ends with no answer: by an error, or because a timeout dropped it.
struct Unanswered(Option<Arc<AtomicU64>>);

impl Unanswered {
    fn answered(&mut self) {
        self.0 = None;
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(losses) = &self.0 {
            losses.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl<C> fmt::Debug for Pool<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pool")
    }
}

impl<C: Connect + Clone + Send + Sync + 'static> HttpConnector for Pool<C> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let mut request = match request.try_into_http1x() {
            Ok(request) => request,
            Err(error) => {
                return HttpConnectorFuture::ready(Err(ConnectorError::user(error.into())));
            }
        };
        let used = capture_connection(&mut request);
        let response = self.client().request(request);
        let read = self.read;
        let mut unanswered = Unanswered(Some(self.losses.clone()));
        HttpConnectorFuture::new(async move {
            let answered = match read {
                Some(read) => timeout(read, response)
                    .await
                    .map_err(|late| ConnectorError::timeout(late.into()))?,
                None => response.await,
            };
            // The SDK tries again after an I/O error, and every write is safe to repeat.
            let response = answered.map_err(|error| ConnectorError::io(error.into()))?;
            unanswered.answered();
            if response.status().is_server_error() {
                // So that the next try can reach another server.
                used.connection_metadata()
                    .iter()
                    .for_each(|connection| connection.poison());
            }
            HttpResponse::try_from(response.map(SdkBody::from_body_1_x))
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}
