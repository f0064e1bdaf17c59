//! Delivering queued events to webhooks: at least once, oldest first.

use std::error::Error;
use std::time::Duration;

use futures::future::join_all;
use nunatak_auth::canonical_id;
use nunatak_store::QueuedEvent;
use serde_json::{Value, json};

use crate::S3Front;
use crate::front::Shared;
use crate::reply::iso_time;

const BATCH: usize = 100;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Other nodes queue events without a word.
const POLL: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Webhook {
    pub name: String,
    pub url: reqwest::Url,
    /// Sent as a bearer token.
    pub token: Option<String>,
}

impl S3Front {
    /// Delivers events until the future is dropped. Returns at once if there is no webhook.
    pub async fn deliver_events(&self) {
        let (shared, mut duties) = (&*self.shared, Vec::new());
        for webhook in &shared.settings.webhooks {
            let name = format!("webhook {}", webhook.name);
            duties.push(shared.store.duties().run(name, move || serve(shared, webhook)));
        }
        join_all(duties).await;
    }
}

async fn serve(shared: &Shared, webhook: &Webhook) {
    // Events go only where the administrator said, so redirects are not followed.
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(REQUEST_TIMEOUT)
        .build();
    let Ok(client) =
        client.inspect_err(|error| tracing::error!(webhook.name, %error, "events cannot be delivered"))
    else {
        return;
    };
    let (mut queued, mut pause) = (shared.store.watch_events(), FIRST_PAUSE);
    loop {
        queued.mark_unchanged();
        match deliver_batch(shared, &client, webhook).await {
            Ok(0) => {
                pause = FIRST_PAUSE;
                let _ = tokio::time::timeout(POLL, queued.changed()).await;
            }
            Ok(_) => pause = FIRST_PAUSE,
            Err(error) => {
                tracing::warn!(webhook.name, %error, ?pause, "an event was not delivered and will be sent again");
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

async fn deliver_batch(
    shared: &Shared,
    client: &reqwest::Client,
    webhook: &Webhook,
) -> Result<usize, Box<dyn Error + Send + Sync>> {
    let events = shared.store.queued_events(&webhook.name, BATCH).await?;
    let (mut delivered, mut failure) = (0, None);
    for event in &events {
        let mut request = client.post(webhook.url.clone()).json(&message(&shared.settings.region, event));
        if let Some(token) = &webhook.token {
            request = request.bearer_auth(token);
        }
        // A URL can hold a secret, so it stays out of the error.
        failure = match request.send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => None,
            Ok(status) => Some(format!("the webhook answered {status}").into()),
            Err(error) => Some(error.without_url().into()),
        };
        if failure.is_some() {
            break;
        }
        delivered += 1;
    }
    if delivered > 0 {
        shared.store.mark_delivered(&events[..delivered]).await?;
    }
    failure.map_or(Ok(delivered), Err)
}

fn message(region: &str, QueuedEvent { event, sequencer, .. }: &QueuedEvent) -> Value {
    let key = form_urlencoded::byte_serialize(event.key.as_bytes()).collect::<String>().replace("%2F", "/");
    let mut object = json!({ "key": key, "sequencer": format!("{sequencer:016X}") });
    if let Some((size, etag)) = &event.content {
        object["size"] = json!(size);
        object["eTag"] = json!(etag);
    }
    if let Some(version) = &event.version_id {
        object["versionId"] = json!(version);
    }
    json!({ "Records": [{
        "eventVersion": "2.1",
        "eventSource": "aws:s3",
        "awsRegion": region,
        "eventTime": iso_time(event.time),
        "eventName": event.name,
        "userIdentity": { "principalId": event.origin.principal },
        "requestParameters": { "sourceIPAddress": event.origin.address },
        "responseElements": { "x-amz-request-id": event.origin.request_id },
        "s3": {
            "s3SchemaVersion": "1.0",
            "configurationId": event.rule_id,
            "bucket": {
                "name": event.bucket,
                "ownerIdentity": { "principalId": canonical_id(&event.bucket_owner) },
                "arn": format!("arn:aws:s3:::{}", event.bucket),
            },
            "object": object,
        },
    }] })
}
