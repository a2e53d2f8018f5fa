//! Finding a deployed stack's operator API, and signing calls to it.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use aws_config::{
    Region, SdkConfig, profile::ProfileFileCredentialsProvider, provider_config::ProviderConfig,
};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sdk_cloudformation::{config::SharedHttpClient, error::ProvideErrorMetadata};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_http_client::{
    Builder, Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use tokio::sync::Mutex;

use crate::options::Global;

pub struct Signer {
    config: SdkConfig,
    credentials: Mutex<Option<Credentials>>,
}

/// AWS settings from the usual places: the environment, profiles, `aws login` and single sign-on.
pub async fn aws_config(global: &Global) -> SdkConfig {
    let http = http_client();
    let mut loader =
        aws_config::defaults(signfor_aws::behavior_version()).http_client(http.clone());
    if let Some(region) = &global.region {
        loader = loader.region(Region::new(region.clone()));
    }
    let Some(profile) = &global.profile else {
        return loader.load().await;
    };
    let config = loader.profile_name(profile).load().await;
    // The SDK would try keys in the environment first, and so could act on another account than the one that was named.
    let settings = ProviderConfig::without_region()
        .with_behavior_version(Some(signfor_aws::behavior_version()))
        .with_http_client(http)
        .with_region(config.region().cloned());
    let credentials = ProfileFileCredentialsProvider::builder()
        .configure(&settings)
        .profile_name(profile)
        .build();
    config
        .into_builder()
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .build()
}

/// The SDK's own client, which honours `HTTPS_PROXY` and `NO_PROXY`, on ring.
fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::Ring));
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.proxy_config(ProxyConfig::from_env()).build()
    })
}

/// The stack's `OperatorUrl`, and what signs calls to it.
pub async fn find(global: &Global, name: &str) -> Result<(String, Signer)> {
    let config = aws_config(global).await;
    let region = config
        .region()
        .context("no AWS region is set; give --region or set AWS_REGION")?
        .to_string();
    let signer = Signer {
        config,
        credentials: Mutex::default(),
    };
    signer.credentials().await?;
    let described = aws_sdk_cloudformation::Client::new(&signer.config)
        .describe_stacks()
        .stack_name(name)
        .send()
        .await;
    let described = described.map_err(|error| {
        anyhow!(
            "cannot read the stack `{name}` in {region}: {}",
            error.message().unwrap_or("CloudFormation did not answer")
        )
    })?;
    let mut outputs = described.stacks().iter().flat_map(|stack| stack.outputs());
    let url = outputs
        .find(|output| output.output_key() == Some("OperatorUrl"))
        .and_then(|output| output.output_value());
    Ok((
        url.with_context(|| {
            format!(
                "the stack `{name}` has no OperatorUrl output; is it a signfor stack, and deployed?"
            )
        })?
        .to_owned(),
        signer,
    ))
}

impl Signer {
    async fn credentials(&self) -> Result<Credentials> {
        let mut cached = self.credentials.lock().await;
        let soon = SystemTime::now() + Duration::from_secs(60);
        if let Some(credentials) = cached
            .as_ref()
            .filter(|credentials| credentials.expiry().is_none_or(|end| end > soon))
        {
            return Ok(credentials.clone());
        }
        let provider = self
            .config
            .credentials_provider()
            .context("no AWS credentials were found")?;
        Ok(cached
            .insert(
                provider
                    .provide_credentials()
                    .await
                    .context("no usable AWS credentials were found")?,
            )
            .clone())
    }

    /// The headers that authorise this call.
    pub async fn headers(
        &self,
        method: &str,
        url: &str,
        body: &[u8],
    ) -> Result<Vec<(String, String)>> {
        let identity = self.credentials().await?.into();
        let region = self.config.region().map(Region::as_ref).unwrap_or_default();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name("execute-api")
            .time(SystemTime::now());
        let request =
            SignableRequest::new(method, url, std::iter::empty(), SignableBody::Bytes(body))?;
        let (instructions, _) = sign(
            request,
            &params.settings(SigningSettings::default()).build()?.into(),
        )?
        .into_parts();
        Ok(instructions
            .headers()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect())
    }
}
